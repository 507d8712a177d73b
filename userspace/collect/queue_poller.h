/* queue_poller.h - a thread that does what the kernel module's timer does, through /proc/PID/mem.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "module_interface.h"

struct queue_poller;

/* It sleeps for as long as it has no queue. */
struct queue_poller *queue_poller_new(uint32_t period_ns);
/* Does not wait for the thread, which a job's own file system can hold up in a read. */
void queue_poller_free(struct queue_poller *poller);

/* id is not 0, and queue is the address of an amd_queue_t. Returns a negative errno on failure. */
int queue_poller_watch(struct queue_poller *poller, uint32_t id, int memory_fd, uint64_t queue);
void queue_poller_leave(struct queue_poller *poller, uint32_t id);

/* Appends to an array of struct queue_look. */
void queue_poller_take(struct queue_poller *poller, GArray *looks);
