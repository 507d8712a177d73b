/*
 * loan.h - a collector that the daemon runs for us, in place of a session of our own.
 *
 * It writes the log as our user. To it we are a wrapper, which invites all the node's commands.
 */
#pragma once

#include "collect/control.h"

struct loan {
	int socket; /* -1 if there is no such collector, or no longer */
	pid_t pid;
	const char *directory;
	char *log; /* NULL if nothing was lent */
	bool made_directory;
	bool has_stopped; /* it records no more */
	bool is_stuck;	  /* on the disk, so that the log cannot be sealed */
	/* Gets what is for the user: warnings and progress. */
	void (*pass_on)(const struct control_message *message);
	void (*note_life)(void); /* called while it works on an answer */
};

/* -ENOTCONN if there is no daemon that lends, and -ECANCELED if it refuses this time. */
int loan_open(struct loan *loan, const struct collector_options *options, struct error *err);
int loan_invite(struct loan *loan, pid_t pid, struct error *err);

/* Takes what it has to say, after waiting a moment for that or for other_fd. */
void loan_listen(struct loan *loan, int other_fd);

/* Nothing was recorded: leaves nothing on the disk. */
void loan_discard(struct loan *loan);
