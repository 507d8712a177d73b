/* glimpse.h - what any user can learn of a process that is not their child, as it is now. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define STATUS_UNKNOWN (-1)

/* A descriptor that is readable once the process has ended, or -1. */
int glimpse_open(pid_t pid);

/* pidfd may be -1 in these two. */
bool glimpse_has_ended(pid_t pid, int pidfd);
/* As wait() gives it. Before Linux 6.15, it is known only until the parent has waited. */
int glimpse_status(pid_t pid, int pidfd, bool has_proc);

/* The inode of its executable, or 0. */
uint64_t glimpse_file(pid_t pid);

/* An array of pid_t. */
GArray *glimpse_children(pid_t pid);
