/* events.c - what the driver raises on an interrupt. */
#include "soft_kfd.h"

#define EVENTS_MAX 4096

static struct event {
	HsaEvent public;
	uint64_t mailbox;
	bool is_used, is_reset_by_hand, is_raised;
} events[EVENTS_MAX];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t any_raised = PTHREAD_COND_INITIALIZER;

HSAKMT_STATUS hsaKmtCreateEvent(HsaEventDescriptor *description, bool is_reset_by_hand,
				bool is_raised, HsaEvent **out)
{
	uint32_t id = 1;

	pthread_mutex_lock(&lock);
	while (id < EVENTS_MAX && events[id].is_used)
		id++;
	if (id < EVENTS_MAX) {
		events[id] = (struct event){
			.public = { id,
				    { .EventType = description->EventType,
				      .HWData2 = (uintptr_t)&events[id].mailbox,
				      .HWData3 = id } },
			.is_used = true,
			.is_reset_by_hand = is_reset_by_hand,
			.is_raised = is_raised,
		};
		*out = &events[id].public;
	}
	pthread_mutex_unlock(&lock);
	return id < EVENTS_MAX ? OK : HSAKMT_STATUS_OUT_OF_RESOURCES;
}

HSAKMT_STATUS hsaKmtDestroyEvent(HsaEvent *event)
{
	pthread_mutex_lock(&lock);
	if (event)
		events[event->EventId].is_used = false;
	pthread_mutex_unlock(&lock);
	return OK;
}

void raise_event(uint32_t id)
{
	pthread_mutex_lock(&lock);
	events[id].is_raised = true;
	pthread_mutex_unlock(&lock);
	pthread_cond_broadcast(&any_raised);
}

HSAKMT_STATUS hsaKmtSetEvent(HsaEvent *event)
{
	if (!event)
		return HSAKMT_STATUS_INVALID_HANDLE;
	raise_event(event->EventId);
	return OK;
}

static bool take_raised(HsaEvent *list[], uint32_t count)
{
	bool found = false;

	for (uint32_t i = 0; i < count; i++) {
		struct event *event = &events[list[i]->EventId];

		found |= event->is_raised;
		event->is_raised &= event->is_reset_by_hand;
	}
	return found;
}

/* Waits for any one of them: the runtime never asks for all. */
HSAKMT_STATUS hsaKmtWaitOnMultipleEvents(HsaEvent *list[], HSAuint32 count, bool all, HSAuint32 ms)
{
	struct timespec now;
	bool is_woken;

	clock_gettime(CLOCK_MONOTONIC, &now);

	struct timespec deadline =
		to_timespec(now.tv_sec * NS_PER_S + now.tv_nsec + ms * (NS_PER_S / 1000));

	pthread_mutex_lock(&lock);
	do
		is_woken = take_raised(list, count);
	while (!is_woken &&
	       !pthread_cond_clockwait(&any_raised, &lock, CLOCK_MONOTONIC, &deadline));
	pthread_mutex_unlock(&lock);
	return is_woken ? OK : HSAKMT_STATUS_WAIT_TIMEOUT;
}

HSAKMT_STATUS hsaKmtWaitOnEvent(HsaEvent *event, HSAuint32 ms)
{
	return event ? hsaKmtWaitOnMultipleEvents(&event, 1, true, ms)
		     : HSAKMT_STATUS_INVALID_HANDLE;
}
