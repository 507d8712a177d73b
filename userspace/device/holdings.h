/* holdings.h - find and read the descriptors through which a process holds GPUs. */
#pragma once

#include "device/shares.h"

/* All zeros but the pid and is_old is one that has not been looked at. */
struct holder {
	pid_t pid;
	bool is_old;	     /* it began before the recording, and has not been searched whole */
	bool was_searched;   /* whole, at least once */
	long position;	     /* where in /proc/PID/fd the search goes on */
	GArray *descriptors; /* NULL until one is found */
	pid_t kfd_pid;	     /* 0 until it is known */
	bool was_in_kfd;
	bool has_lost_kfd; /* it still holds /dev/kfd, but its record there has gone */
};

void holder_release(struct holder *holder);
bool holder_has_descriptors(const struct holder *holder);

/* Looks through the next few thousand descriptors. Returns how many were new, or -errno. */
int holder_search(struct holder *holder);

struct holdings_reader;

/* gpus must outlive it. */
struct holdings_reader *holdings_reader_new(const GArray *gpus);
void holdings_reader_free(struct holdings_reader *reader);

void holdings_begin_pass(struct holdings_reader *reader);

/* An array of struct holding, for g_array_unref(). Forgets the descriptors that were closed. */
GArray *holdings_read(struct holdings_reader *reader, struct holder *holder);

/* False if the process does not hold /dev/kfd, or KFD's record of it cannot be found. */
bool holdings_read_kfd(struct holdings_reader *reader, struct holder *holder,
		       const GArray *holdings, struct kfd_process *process);
