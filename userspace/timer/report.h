/* report.h - what the timer's library sends. All of it is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* Greets the collector. False if there is none. */
bool report_start(void);

/* False once nobody reads any more. */
bool report_sample(const ucontext_t *interrupted, uint64_t periods);

/* Code may have been unmapped, so the collector's tables are not to be trusted for now. */
void report_unloading(void);

/* False in a child of vfork(), which shares its parent's variables. */
bool report_is_own(void);

void report_exit(void);

/* For the child of a fork, which greets the collector with its first sample. */
void report_forget_parent(void);
