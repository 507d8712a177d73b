/* kprobe.h - run a BPF program in a function of the kernel. */
#pragma once

#include <stdbool.h>

/*
 * Until the returned descriptor is closed, which waits for RCU. -ENODEV if the kernel has no
 * kprobes, and -ENOENT if it has no such function.
 */
int kprobe_attach(const char *function, bool is_on_return, int program_fd);
