/* cgroup.h - find a control group of either version, and the processes in it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* path is a directory, or as /proc/PID/cgroup gives it. For g_free(), or NULL if there is none. */
char *cgroup_find(const char *path);

bool cgroup_is_version_2(const char *directory);

/* The set of the pids in it and below it. */
GHashTable *cgroup_list_processes(const char *directory);

/* The lowest limit on memory of a process's cgroup and those above it, in bytes; 0 if none. */
int64_t cgroup_memory_limit(pid_t pid);
