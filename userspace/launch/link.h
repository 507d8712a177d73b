/* link.h - record's side of its collector. Whatever befalls the collector, no call waits long. */
#pragma once

#include <glib.h>

#include "collect/collector.h"

struct link {
	pid_t pid;  /* 0 if another wrapper started the collector */
	int socket; /* -1 if there is no collector, or no longer */
	const char *directory;
	char *meeting; /* NULL outside a launcher */
	int floor;     /* held by the one wrapper that has told of the node's trouble, or -1 */
	/* As the collector has them. */
	enum way way;
	unsigned int frequency_hz;
	char *agent_address;
	GString *summary; /* held back until the command has ended */
	bool has_stopped; /* the collector records no more */
	bool has_failed;  /* the results are missing, or not known to be there */
};

/* Starts a collector, or joins the node's. err stays empty if another wrapper tells of it. */
int link_open(struct link *link, const struct collector_options *options, struct error *err);
int link_invite(struct link *link, pid_t job, struct error *err);

/* Handles a message that is waiting. */
void link_listen(struct link *link);

/* Each waits for the collector's end. link_finish() then prints the summary; signals is a signalfd.
 */
void link_abandon(struct link *link);
void link_finish(struct link *link, int signals, int wait_status);
