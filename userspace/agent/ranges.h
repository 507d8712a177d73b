/* ranges.h - the named ranges that each thread has begun and that have not yet ended. */
#pragma once

#include <stdint.h>

/* A range within those that were open around it. None is ever freed. */
struct range {
	uint64_t key;
	const struct range *outer; /* may be NULL */
	const char *interface;	   /* "NVTX" */
	const char *name;
};

#define RANGE_NAME_MAX 255
/* For an interface that does not tell a range's level of nesting. */
#define RANGE_INNERMOST (-1)

/*
 * Ranges nest within their domain, which is any pointer. A level from 0 also ends those at it and
 * within it, which makes up for calls that were not seen. These and the next take the lock.
 */
void ranges_push(const char *interface, const void *domain, int level, const char *name);
void ranges_pop(const void *domain, int level);

/* Such a range is this thread's until any thread ends it, in any order. */
void ranges_start(const char *interface, uint64_t id, const char *name);
void ranges_end(const char *interface, uint64_t id);

/* This thread's innermost, or NULL. */
const struct range *ranges_current(void);
