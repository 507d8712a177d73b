/*
 * hsa_work.h - follow packets and copies until they have run, and report their times.
 *
 * A device writes its times into the completion signal. Work without one is lent one of the
 * agent's. Work that has the program's keeps it, so that nothing changes for the program, and its
 * times are read before the signal is set, used again or destroyed. No thread waits for any of it:
 * the program's own calls collect what has finished. Everything here needs the lock.
 */
#pragma once

#include <sys/queue.h>

#include "agent/hsa.h"

enum hsa_work_kind {
	HSA_WORK_KERNEL,
	HSA_WORK_COPY,
	HSA_WORK_BARRIER
};

struct hsa_work;

/* Work that mostly finishes in order. */
struct hsa_line {
	LIST_ENTRY(hsa_line) links;
	TAILQ_HEAD(, hsa_work) running;
	uint64_t passed; /* one more than the highest index that has finished */
};

void hsa_line_open(struct hsa_line *line);
/* Once the device has let go of it. What has not finished gets no time. */
void hsa_line_close(struct hsa_line *line);
/* Unless it is_thorough, stops at the first that has not finished. */
void hsa_line_collect(struct hsa_line *line, bool is_thorough);
void hsa_lines_collect(bool is_thorough);
/* The lowest index that the device may not have reached, or UINT64_MAX if none is known. */
uint64_t hsa_line_position(const struct hsa_line *line);

/*
 * For work that the device is about to be given; line is NULL for a copy. *signal is set if it was
 * 0. NULL if it cannot be followed. A kernel or a copy must later be given a ticket, or NULL.
 */
struct hsa_work *hsa_work_follow(enum hsa_work_kind kind, struct hsa_route route,
				 struct hsa_line *line, uint64_t index, uint64_t *signal);
void hsa_work_give_ticket(struct hsa_work *work, const struct ticket *ticket);
/* The runtime refused it. This stands for giving a ticket. */
void hsa_work_cancel(struct hsa_work *work);

/* Collects the work that has this signal of the program's. If it goes on, gives its route. */
const struct hsa_route *hsa_work_check_signal(uint64_t signal);
void hsa_work_drop_signal(uint64_t signal);

/* False if signals are not laid out as expected. */
bool hsa_work_start(void);
void hsa_work_destroy_spare_signals(void);
void hsa_work_forget(void);
