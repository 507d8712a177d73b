/*
 * channel.h - the agent's end of the channel. The caller holds the lock, unless said otherwise.
 *
 * Once the collector has answered, the agent holds no descriptor and makes no system call.
 */
#pragma once

#include <sys/uio.h>

#include "agent_channel.h"

/* Each library defines it. */
extern const enum agent_library agent_library;

/* The tables that a walk may use. */
struct unwind_view {
	const uint64_t *pool; /* NULL until the collector has sent it; never unmapped */
	union unwind_space space;
};

/*
 * Connects on the first call, and on the first after a fork. Returns a number that differs from
 * those of earlier channels, or 0 if nobody reads.
 */
uint32_t channel_open(void);

/* As above, but never connects. */
uint32_t channel_number(void);

/* For the child of a fork: leaves the parent's ring to the parent. */
void channel_abandon(void);

/* The rest need an open channel. */
struct unwind_view channel_view(void);
size_t channel_room(void);
uint64_t channel_position(void);
bool channel_has_read(uint64_t position);

/* The first part starts with a struct agent_record, whose size is filled in. False if no room. */
bool channel_append(const struct iovec *parts, size_t part_count);
void channel_count_dropped(void);
void channel_count_untracked(void);
void channel_set_unreported(uint64_t launches);
