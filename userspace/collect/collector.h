/* collector.h - the process that records one run on one node, as record tells it to. */
#pragma once

#include "base/identity.h"
#include "collect/way.h"
#include "process/place.h"
#include "process/scope.h"

#define AGENT_ADDRESS_PREFIX "rankflame-" /* and a UUID */

struct collector_options {
	const char *directory;
	const char *run;
	const char *command;
	const char *agent_address; /* NULL if there is no agent */
	const char *nodes;	   /* as in struct run_row */
	enum way way;		   /* a session takes no WAY_BEST */
	const struct identity *user;
	uid_t only_uid; /* unless 0, processes that are not wholly this user's are left out */
	const struct scope *scope;
	const struct place *place; /* NULL outside a launcher */
	const GArray *ranks;	   /* a rank list, or NULL for every process */
	uint64_t duration_ns;	   /* 0 for no limit */
	uint64_t max_bytes;	   /* of memory, past which it ends; 0 for no limit */
	unsigned int frequency_hz;
	bool has_memory, spares_system_calls, has_lines, has_probes;
	uint64_t heap_interval; /* 0 without --heap */
	struct store_writer
		*windows; /* for an endless recording, which has no directory; else NULL */
};

/* Raises the limits on descriptors and locked memory as far as a collector may need. */
void collector_raise_limits(void);

/* Becomes the collector: for a child that has just been forked. control is as in control.h, and
 * listener, unless it is -1, is where the node's other wrappers come. */
__attribute__((noreturn)) void collector_run(const struct collector_options *given, int control,
					     int listener);

/* Likewise in a child of the daemon, for the collector at control, which seals the log. */
__attribute__((noreturn)) void collector_run_on_loan(const struct collector_options *options,
						     int control);
