/* SPDX-License-Identifier: GPL-2.0-or-later */
/* module_interface.h - the kernel module works while its device is open. */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

#define MODULE_DEVICE_NAME "rankflame"

/* Changes whenever a recording would misread what the module does. */
#define MODULE_INTERFACE 1

/* Reading the device gives this line: the interface, and the number of drivers that are hooked. */
#define MODULE_STATUS_START "interface="
#define MODULE_STATUS_FORMAT MODULE_STATUS_START "%u drivers=%u\n"
#define MODULE_STATUS_SIZE 64

/* The longest and the shortest mean time between two looks at the queues. */
#define QUEUE_PERIOD_MAX_NS 1000000000
#define QUEUE_PERIOD_MIN_NS 50000
#define QUEUE_WATCHES_MAX 1024
/* A packet that goes on running is told again this often. */
#define QUEUE_REPEAT_NS (1 << 23)

/* An AMD GPU's queue, by the addresses of its two 64-bit indices, which must share a page. */
struct queue_watch {
	__u64 read_address, write_address;
	__u32 id; /* the caller's choice */
	__u32 pid;
	__u32 period_ns; /* the last one given holds for all of a descriptor's queues */
	__u32 unused;
};

enum queue_state {
	QUEUE_IDLE,
	QUEUE_BUSY,
	QUEUE_GONE, /* its process has ended, or its indices make no sense; nothing follows */
};

/* Most looks find a queue as the last one did, and are not told. */
struct queue_look {
	__u64 time_ns;
	__u64 since_ns; /* the last look that found it as it was, or 0 */
	__u64 read_index;
	__u32 id, state;
};

struct queue_looks {
	__u64 address; /* of an array of struct queue_look */
	__u64 room;
};

/* Watching takes CAP_SYS_PTRACE. Closing the descriptor ends all of its watches. */
#define MODULE_WATCH_QUEUE _IOW(0xb9, 0x40, struct queue_watch)
/* Its argument is the id. */
#define MODULE_LEAVE_QUEUE _IO(0xb9, 0x41)
/* Returns how many, oldest first. It never waits. */
#define MODULE_TAKE_LOOKS _IOW(0xb9, 0x42, struct queue_looks)

/* What the indices say, given the last look. The read index must have been read first. */
static inline __attribute__((unused)) struct queue_look
queue_look_at(const struct queue_look *last, __u64 read_index, __u64 write_index, __u64 time_ns)
{
	struct queue_look look = { time_ns, last->time_ns, read_index, last->id,
				   read_index < write_index ? QUEUE_BUSY : QUEUE_IDLE };

	if (read_index < last->read_index || read_index > write_index) {
		look.read_index = last->read_index;
		look.state = QUEUE_GONE;
	}
	return look;
}

static inline __attribute__((unused)) int queue_look_is_news(const struct queue_look *last,
							     const struct queue_look *look)
{
	return !last->time_ns || look->read_index != last->read_index ||
	       look->state != last->state ||
	       (look->state == QUEUE_BUSY &&
		look->time_ns / QUEUE_REPEAT_NS != last->time_ns / QUEUE_REPEAT_NS);
}
