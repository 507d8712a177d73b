/* child.h - whatever may block, grow or crash runs in a child, so that the daemon does not. */
#pragma once

#include <sys/types.h>

struct child_plan {
	const char *name;
	int kept_fd;				      /* besides standard error; may be -1 */
	unsigned int time_limit_s;		      /* with one, it also runs at a low priority */
	int (*run)(const void *context, int kept_fd); /* returns the exit status */
	const void *context;
};

/* Returns its pid, or a negative errno. It ends with its parent. */
pid_t child_start(const struct child_plan *plan);

/* For a child that was started without a time limit, and has found that it needs one. */
void child_limit(unsigned int time_limit_s);
