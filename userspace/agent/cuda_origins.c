/*
 * cuda_origins.c - the last so many calls, by CUPTI's correlation id.
 *
 * Nothing says which record is a call's last, so none is removed: a new call takes the place of the
 * oldest. Calls whose ids have one hash form a chain, from the newest back.
 */
#include <stdlib.h>

#include "agent/cuda_tool.h"
#include "agent/index.h"
#include "agent/lock.h"

/* Half a second of launches at the driver's best rate. */
#define KEPT_CALLS (1U << 17)
#define CHAINS (1U << 15)

struct kept_call {
	struct cuda_origin origin;
	uint64_t earlier; /* the serial of the next in its chain */
	uint32_t correlation;
	bool is_owed;
};

/* Serials count from 1. */
static struct {
	uint64_t newest[CHAINS];
	struct kept_call calls[KEPT_CALLS];
} * kept;
static uint64_t last_serial, owed_count;
static uint64_t forgotten_owed_count; /* those among the owed whose places were taken */

static uint64_t *chain_of(uint32_t correlation)
{
	return &kept->newest[hash_word(0, correlation) % CHAINS];
}

static void set_owed_count(uint64_t count)
{
	owed_count = count;
	if (channel_number())
		channel_set_unreported(count);
}

void cuda_origin_keep(uint32_t correlation, const struct cuda_origin *origin, bool is_owed)
{
	HOLD_LOCK_OR_RETURN();
	if (!kept && !(kept = calloc(1, sizeof(*kept))))
		return;

	uint64_t *chain = chain_of(correlation), serial = ++last_serial;

	forgotten_owed_count += kept->calls[serial % KEPT_CALLS].is_owed;
	kept->calls[serial % KEPT_CALLS] =
		(struct kept_call){ *origin, *chain, correlation, is_owed };
	*chain = serial;
	set_owed_count(owed_count + is_owed);
}

bool cuda_origin_settle(uint32_t correlation, struct cuda_origin *origin)
{
	HOLD_LOCK_OR_RETURN(false);
	for (uint64_t serial = kept ? *chain_of(correlation) : 0;
	     serial && last_serial - serial < KEPT_CALLS;) {
		struct kept_call *call = &kept->calls[serial % KEPT_CALLS];

		if (call->correlation == correlation) {
			set_owed_count(owed_count - call->is_owed);
			call->is_owed = false;
			*origin = call->origin;
			return true;
		}
		serial = call->earlier;
	}
	if (forgotten_owed_count) {
		forgotten_owed_count--;
		set_owed_count(owed_count - 1);
	}
	return false;
}
