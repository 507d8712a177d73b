/*
 * shelf.h - the windows in the daemon's directory, and which jobs each holds.
 *
 * A sealed window has a label beside it, so that a month of them is searched without opening one.
 */
#pragma once

#include "history/excerpt.h"

struct shelved_job {
	int64_t uid;
	char *job;	 /* printable; "" for the user's other processes */
	int64_t last_ns; /* when the window last has a process of it */
};

struct shelved {
	struct store_file *file;
	int64_t start_ns, end_ns; /* real. Without a label, the end is the file's last change */
	int64_t bytes;
	GArray *jobs; /* of struct shelved_job; NULL without a label */
	bool is_log, is_thinned;
};

/* An array of struct shelved, the oldest first. It is empty if there is no such directory. */
GPtrArray *shelf_list(const char *directory);

/* Reads a sealed store, and writes its label. */
int shelf_label(const char *path, struct error *err);
/* With its label. */
void shelf_remove(const char *path);

int64_t shelf_bytes(const GPtrArray *windows);

/* As excerpt_make(). It sets the horizon, and takes the order's resolution as the coarsest that it
 * may choose. */
int shelf_excerpt(const char *directory, struct excerpt_order order, struct excerpt *excerpt,
		  struct error *err);
