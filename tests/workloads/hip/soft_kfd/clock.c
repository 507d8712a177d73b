/* clock.c - the clocks of the host and of the device. */
#include "soft_kfd.h"

#define SHORTEST_PAUSE_NS 50000
#define LONGEST_PAUSE_NS 2000000

uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return (time.tv_sec * NS_PER_S + time.tv_nsec) / NS_PER_TICK * NS_PER_TICK;
}

uint64_t to_ticks(uint64_t ns)
{
	return ns / NS_PER_TICK + (UINT64_C(1) << 40);
}

struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

void sleep_until(uint64_t ns)
{
	struct timespec time = to_timespec(ns);

	while (now_ns() < ns)
		clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &time, NULL);
}

void idle(uint64_t since_ns)
{
	uint64_t now = now_ns(), pause = SHORTEST_PAUSE_NS + (now - since_ns) / 16;

	sleep_until(now + (pause < LONGEST_PAUSE_NS ? pause : LONGEST_PAUSE_NS));
}

HSAKMT_STATUS hsaKmtGetClockCounters(HSAuint32 node, HsaClockCounters *counters)
{
	uint64_t ns = now_ns();

	*counters = (HsaClockCounters){ to_ticks(ns), ns, ns, NS_PER_S };
	return OK;
}
