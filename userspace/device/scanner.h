/* scanner.h - keep watch on which processes hold GPUs, within a small share of one CPU. */
#pragma once

#include "device/shares.h"

struct watch_order {
	uint32_t process, parent; /* ids, which rise with time; parent may be 0 */
	pid_t pid;		  /* 0 ends the watch */
	bool is_old;		  /* it began before the recording */
};

struct scanner;

/* gpus must outlive it, and have their is_held kept up. */
struct scanner *scanner_new(GArray *gpus, share_handler *handler, void *context);
void scanner_free(struct scanner *scanner);

void scanner_obey(struct scanner *scanner, const struct watch_order *order);

/* Does what is due and can be afforded. Returns when to call again, unless orders come. */
uint64_t scanner_work(struct scanner *scanner);

/* Takes a last look, whatever is due. */
void scanner_finish(struct scanner *scanner);

/* How many of the watched were never searched: for lack of time, and of permission. */
struct scan_gaps {
	uint32_t late, refused;
};

struct scan_gaps scanner_gaps(const struct scanner *scanner);
