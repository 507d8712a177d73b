/* SPDX-License-Identifier: GPL-2.0-or-later */
/* memory_event.h - send an event on memory, without crowding out samples. */
#pragma once

#include "memory_events.h"
#include "stack_event.h"

/* A starting process maps and touches much that is small, while no table is loaded yet. */
#define LARGE_BYTES (1U << 20)
#define SLICE_PAGES_FOR_OTHERS 2048

static __always_inline bool ring_is_below(__u32 eighths)
{
	void *ring = current_ring();

	return ring && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) < SAMPLE_RING_BYTES / 8 * eighths;
}

/* Both return false if there was no room. A release has more, since without it bytes stay held. */
static __always_inline bool send_acquisition(const struct target *target, enum event_kind kind,
					     const struct memory_event *event)
{
	return ring_is_below(6) &&
	       send_stack_event_sparing(target, kind, event, sizeof(*event),
					event->size < LARGE_BYTES ? SLICE_PAGES_FOR_OTHERS : 0);
}

static __always_inline bool send_release(const struct target *target, enum event_kind kind,
					 const struct memory_event *event)
{
	return (event->action >= MEMORY_EXEC || ring_is_below(7)) &&
	       send_without_stack(target, kind, event, sizeof(*event));
}
