/* probe_program.h - the uprobes' BPF program, in the form that this kernel can attach. */
#pragma once

#include "collect/ring.h"
#include "collect/sample_source.h"
#include "collect/uprobes.h"
#include "probe_events.h"

struct probe_program {
	struct probes_bpf *bpf;
	struct ring handle_ring;
	struct uprobes *uprobes; /* NULL unless it is loaded */
};

/* The ring wakes wake_fd, an epoll descriptor. Unload it also after a failure. */
int probe_program_load(struct probe_program *program, const struct sampler *sampler, int wake_fd,
		       struct error *err);
/* After uprobes_stop(). Accepts a program of zeros. */
void probe_program_unload(struct probe_program *program);

/* The program ignores a process outside these two calls. The first returns a negative errno. */
int probe_program_admit(const struct probe_program *program, pid_t pid);
void probe_program_dismiss(const struct probe_program *program, pid_t pid);

/* A running total, since the process was admitted. */
uint64_t probe_program_lost_launches(const struct probe_program *program, pid_t pid);
