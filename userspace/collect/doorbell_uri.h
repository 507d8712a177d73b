/* doorbell_uri.h - where AMD's loader says that a code object came from. The text is untrusted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct code_uri {
	char *path;	     /* absolute, for g_free(); NULL for the process's own memory */
	uint64_t start, end; /* the end is UINT64_MAX for a whole file */
};

/* file://PATH, file://PATH#offset=N&size=N or memory://PID#offset=N&size=N. Sets nothing if false.
 */
bool doorbell_uri_parse(const char *text, struct code_uri *uri);
