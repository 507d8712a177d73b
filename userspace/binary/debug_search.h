/* debug_search.h - in the collector: open the places where a file's debug data may be. */
#pragma once

#include "binary/worker.h"
#include "fd_passing.h"

#define DEBUG_CANDIDATES_MAX PASSED_FDS_MAX

/* Either may be NULL. Both come from an untrusted file, so neither is followed as a path. */
struct debug_query {
	const char *build_id, *link;
};

/* Opens ELF files alone, as file's owner, the likeliest first. Returns how many. */
size_t debug_search(const struct binary_file *file, const struct debug_query *query,
		    int fds[DEBUG_CANDIDATES_MAX]);
