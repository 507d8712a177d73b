/* wrappers.h - the record processes that one collector serves: one, or a node's ranks. */
#pragma once

#include "collect/collector.h"

struct wrappers {
	const struct collector_options *options;
	int (*invite)(void *context, pid_t pid, struct error *err);
	void *context;

	int wake_fd; /* readable when wrappers_serve() has work */
	int listener;
	GArray *present; /* the sockets of those whose command runs */
	int last;	 /* of one that waits for the summary, or -1 */
	unsigned int arrived, abandoned, turned_away;
	uint64_t arrived_ns;
	char *interruption; /* the first thing that went wrong, or NULL */
};

/* Takes both sockets. first is that of the wrapper that started the collector. */
int wrappers_open(struct wrappers *wrappers, const struct collector_options *options, int first,
		  int listener, struct error *err);

/* Lets in, answers and lets go. It never waits. */
void wrappers_serve(struct wrappers *wrappers);
/* How many have come, whether they were served or not. */
unsigned int wrappers_count(const struct wrappers *wrappers);
bool wrappers_have_ended(const struct wrappers *wrappers);

/* The socket of the one that speaks for the node, or -1 if none is left. */
int wrappers_speaker(const struct wrappers *wrappers);
/* Takes no more, and lets all but the speaker go. */
void wrappers_dismiss(struct wrappers *wrappers);
