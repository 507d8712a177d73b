/* descriptors.h - keep the job's streams out of rankflame's own processes. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Fills any of 0, 1 and 2 that is closed, until exec, so that no socket gets such a number. */
void descriptors_reserve_standard(void);

/* Closes all others. Those of 0, 1 and 2 that are not kept become /dev/null. */
void descriptors_keep_only(const int *kept, size_t count);

/* One more than the highest descriptor that this process may have. */
int descriptors_limit(void);

/*
 * Opens the file that an O_PATH descriptor stands for. pid is a process that has its mount, or 0.
 * Returns a negative errno on failure.
 */
int descriptor_open_for_reading(int place, pid_t pid);
