/*
 * hsa_clock.c - tie ROCr's system clock to ours. Asking for its time may take a system call, so a
 * launch does not.
 */
#include "agent/hsa.h"
#include "base/clock.h"

#define TRIES 3
#define COMPARED_EVERY_NS NS_PER_S

static uint64_t frequency, compared_ns, lead_ns;

uint64_t hsa_clock_ns(uint64_t timestamp)
{
	return frequency == NS_PER_S ? timestamp
				     : (uint64_t)((__uint128_t)timestamp * NS_PER_S / frequency);
}

/* The quickest try was the least disturbed. */
static bool compare_clocks(void)
{
	uint64_t quickest_ns = UINT64_MAX, timestamp;

	for (int i = 0; i < TRIES; i++) {
		uint64_t before_ns = now_ns();

		if (hsa_next.system_get_info(ROCR_SYSTEM_TIMESTAMP, &timestamp))
			return false;
		compared_ns = now_ns();
		if (compared_ns - before_ns < quickest_ns) {
			quickest_ns = compared_ns - before_ns;
			lead_ns = hsa_clock_ns(timestamp) - (before_ns + quickest_ns / 2);
		}
	}
	return true;
}

bool hsa_clock_start(void)
{
	return !hsa_next.system_get_info(ROCR_SYSTEM_TIMESTAMP_FREQUENCY, &frequency) &&
	       frequency && compare_clocks();
}

uint64_t hsa_clock_at(uint64_t monotonic_ns)
{
	if (monotonic_ns > compared_ns + COMPARED_EVERY_NS)
		compare_clocks();
	return monotonic_ns + lead_ns;
}
