/* own_use.h - what rankflame's own processes cost. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct own_use {
	uint64_t cpu_ns, bytes; /* resident, without files and BPF's maps */
};

/* Of this process, with the CPU time of the children that it has waited for. */
struct own_use own_use_read(void);

/* Adds a living child's. pid may be 0. */
void own_use_add(struct own_use *use, pid_t pid);
