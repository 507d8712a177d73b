/* clock.h - time in nanoseconds. Unless named otherwise, every time is CLOCK_MONOTONIC. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

/* Since 1970. */
static inline int64_t real_now_ns(void)
{
	return (int64_t)clock_read_ns(CLOCK_REALTIME);
}

/* The CPU time that a process has used, or 0 if there is no such process. */
static inline uint64_t process_cpu_ns(pid_t pid)
{
	struct timespec time = { 0 };
	clockid_t clock;

	if (pid > 0 && !clock_getcpuclockid(pid, &clock))
		clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}
