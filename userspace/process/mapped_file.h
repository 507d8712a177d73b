/* mapped_file.h - open the very file that a process mapped, whatever its path holds by now. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/identity.h"

struct file_id {
	uint64_t device, inode, generation; /* a generation of 0 is not known */
};

/* A process made memory executable. */
struct mapping_event {
	uint64_t time_ns;
	pid_t pid;
	uint64_t start, end, file_offset;
	struct file_id file;
	const char *path;	      /* as the kernel gives it, from the process's own root */
	const struct identity *owner; /* the process's user; NULL for whoever started rankflame */
};

/* Tells whether a file has been written over in place. */
struct file_stamp {
	int64_t size, modified_ns;
};

enum code_origin {
	CODE_IN_FILE,
	CODE_IN_VDSO,
	CODE_IN_NO_FILE,
};

enum code_origin mapped_code_origin(const struct mapping_event *event);

/* The path without the kernel's mark of a deleted file, for g_free(). */
char *mapped_file_path(const struct mapping_event *event);

/* A descriptor opened as owner, or a negative errno; -ESTALE if only another file was found. */
int mapped_file_open(const struct mapping_event *event, const struct identity *owner);

/* The process's root directory, or -1 if it has our mounts or is gone. */
int mapped_file_open_root(pid_t pid);

struct file_stamp file_stamp_read(int fd);

static inline bool file_stamp_equal(struct file_stamp a, struct file_stamp b)
{
	return a.size == b.size && a.modified_ns == b.modified_ns;
}
