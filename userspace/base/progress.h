/* progress.h - long work says how far it is; whoever runs it decides what to show. */
#pragma once

#include <stdint.h>

typedef void progress_listener(const char *activity, uint64_t done, uint64_t total);

/* Nobody listens by default. NULL stops listening. */
void progress_listen(progress_listener *listener);

/* For any thread and any loop: the listener hears ten calls a second at most. total may be 0. */
void progress_report(const char *activity, uint64_t done, uint64_t total);

/* A listener that keeps one line on standard error, if that is a terminal and the work is long. */
void progress_show(const char *activity, uint64_t done, uint64_t total);

/* Wipes that line. Call it before printing anything else. */
void progress_clear(void);
