/* driver_buffers.h - enter GPU buffers in the books of the processes that made them. */
#pragma once

#include "collect/recording.h"
#include "driver_events.h"

struct driver_buffers;

/* It listens for EVENT_BUFFER. */
struct driver_buffers *driver_buffers_new(struct recording *recording);
void driver_buffers_free(struct driver_buffers *buffers);

/* For a DRIVER_BUFFER_GONE. */
void driver_buffers_end(struct driver_buffers *buffers, const struct driver_event *event);
