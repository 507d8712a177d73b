/* control.h - the messages between record and its collector, on a SOCK_SEQPACKET socket. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "collect/collector.h"

enum control_kind {
	/* From record. */
	CONTROL_INVITE,	 /* value: the pid of a command that waits to exec */
	CONTROL_ABANDON, /* nothing to record: leave nothing behind; text: why, if the command runs
			  */
	CONTROL_ENDED, /* value: the command's wait status, or 0 to detach; text: another reason */
	CONTROL_HURRY, /* do without the source lines that are still to read */
	/* From the collector. */
	CONTROL_WELCOME,  /* value: its way; total: its rate; text: the agent's address */
	CONTROL_READY,	  /* answers an invitation */
	CONTROL_RELEASED, /* it goes on for other wrappers, and has no more to say to this one */
	CONTROL_STOPPED,  /* the recording has ended, and the profile is being finished */
	CONTROL_REFUSED,  /* text: why it is not ready, unless another wrapper says so */
	CONTROL_WARNING,  /* text; value: true if the results are missing */
	CONTROL_PROGRESS, /* text: the activity; value of total */
	CONTROL_SUMMARY,  /* text: its next part */
	CONTROL_DONE, /* value: true if the collector is stuck in the kernel, and may not exit */
};

struct control_message {
	enum control_kind kind;
	int64_t value, total;
	char text[2048];
};

/* False if the other side is gone. text may be NULL. */
bool control_send(int socket, enum control_kind kind, int64_t value, const char *text);

void control_send_welcome(int socket, const struct collector_options *options);

/* Never waits: a report that does not fit is dropped. */
void control_send_progress(int socket, const char *activity, int64_t done, int64_t total);

/* Returns 0, -ETIMEDOUT, or -EPIPE if the other side is gone. */
int control_receive(int socket, struct control_message *message, int timeout_ms);

/*
 * Likewise, until the process at the other side has been idle for so long: one that is slow, as on
 * a crowded or emulated CPU, is not stuck. note_life, unless NULL, is called while that one works.
 */
int control_receive_unless_stuck(int socket, struct control_message *message, pid_t other,
				 int idle_limit_s, void (*note_life)(void));
