/*
 * protocol.h - what the collector and its worker say to each other, over a stream socket.
 *
 * A message is a header, with any descriptors, and then a GVariant, whose parser is made for
 * untrusted data. A request gets one reply. Before it, the worker may ask for debug files.
 */
#pragma once

#include "binary/worker.h"
#include "fd_passing.h"

#define WORKER_SOCKET_FD 3
#define MESSAGE_SIZE_MAX (64U << 20)
#define INLINE_DEPTH_MAX 128
#define PROBE_SITES_MAX 1024

enum message_kind {
	/* file id, offsets; with the file's descriptor */
	ASK_TABLE,
	ASK_SYMBOLS,
	ASK_LINES,
	ASK_KERNEL,
	ASK_FORGET,	 /* the same, with no descriptor and no reply */
	ASK_AMD_KERNELS, /* as the first: the offsets are those of a code object's start and end */
	/* function names; with the file's descriptor */
	ASK_ENTRIES,
	ASK_LOCAL_ENTRIES,
	ASK_VARIABLES,
	ASK_RETURN_SITES,
	ASK_RETURNS,
	ASK_JUMPS_AWAY,
	DEBUG_FILES, /* descriptors alone */

	WANT_DEBUG_FILES,  /* build id, link */
	REPLY_ERROR,	   /* errno, text */
	REPLY_TABLE,	   /* damage, first bucket, bucket count, words */
	REPLY_SYMBOLS,	   /* damage, build id, [start, is MPI, name] */
	REPLY_LINES,	   /* [offset index, depth, line, function, file] */
	REPLY_SITES,	   /* offsets */
	REPLY_KERNEL,	   /* symbol */
	REPLY_AMD_KERNELS, /* the object's e_flags, [address, name, descriptor] */
	MESSAGE_KINDS,
};

struct message {
	enum message_kind kind;
	GVariant *body;
	int fds[PASSED_FDS_MAX];
	size_t fd_count;
};

struct channel {
	int socket;
	int cancel_fd;	      /* once it is readable all waiting ends; or -1 */
	uint64_t deadline_ns; /* or 0 */
};

/*
 * These return 0, -EPIPE, -ETIMEDOUT, -ECANCELED or -EBADMSG, and after a failure the channel is
 * out of step. body is floating, and is consumed.
 */
int message_send(const struct channel *channel, enum message_kind kind, GVariant *body,
		 const int *fds, size_t fd_count);
int message_receive(const struct channel *channel, struct message *message);
void message_release(struct message *message);

/* Texts travel as bytes, since names need not be UTF-8, and NULL travels as "". */
static inline const char *text_or_null(const char *text)
{
	return *text ? text : NULL;
}

/* An array of struct source_frame that frees its strings. */
GArray *source_frames_new(void);
