/*
 * ticks.h - a timer on each thread's CPU time, and the signal that it sends.
 *
 * The signal is one that glibc keeps for itself, to change the ids of all threads. Through the C
 * library a program can neither block, catch, reset nor wait for it, so it loses no signal of its
 * own and cannot die of ours. glibc's handler ignores a timer's, and ours passes on glibc's.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Once for a program. False if there can be no ticks. */
bool ticks_prepare(uint64_t period);

/* glibc puts its handler in place of ours when it makes its first thread. */
void ticks_reclaim_signal(void);

/* For a new thread, and for the child of a fork. They end with the thread. */
void ticks_start(void);

/* From its return until the next exec, no tick makes any system call but to return. */
void ticks_stop_all(void);

bool ticks_are_running(void);
