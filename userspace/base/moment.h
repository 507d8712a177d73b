/* moment.h - times as people type them: 03:00, 2026-12-24 03:00, last Tuesday 3am, 2h ago. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Gives nanoseconds since 1970. A time without a zone is in that of now. A time of day alone is the
 * first after after_ns, or if that is 0, the latest that is not after now.
 */
bool moment_parse(const char *text, GDateTime *now, int64_t after_ns, int64_t *real_ns);

/* For g_free(), in the local zone: "2026-12-24 03:00:00 to 03:10:00 CET (UTC+01:00)". A since_ns of
 * 0 is left out. */
char *moment_format_span(int64_t since_ns, int64_t until_ns);
