/* bpf_support.h - what every source that loads BPF needs. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Keeps libbpf quiet. With RANKFLAME_BPF_LOG set to a path, its words go to that file. */
void bpf_prepare(void);

/* Says in one line why the kernel refused to do action, and the cure. Returns code. */
int bpf_explain(struct error *err, int code, const char *action);

/* Makes wake_fd, an epoll descriptor, readable each time the kernel signals fd. */
int wake_on(int wake_fd, int fd);
void wake_acknowledge(int wake_fd);

/* How much a running total has grown since it was last seen. */
static inline uint64_t growth(uint64_t *seen, uint64_t total)
{
	uint64_t added = total - *seen;

	*seen = total;
	return added;
}
