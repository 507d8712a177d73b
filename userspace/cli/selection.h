/* selection.h - what the commands that read a recording share: options, loading and writing. */
#pragma once

#include "analyze/profile.h"
#include "analyze/selection.h"
#include "cli/options.h"
#include "output/file.h"

struct reading {
	struct selection selection;
	const char *output, *config;
	const char *const *paths;
};

#define READING_CONTINUES (-1)

/* Returns READING_CONTINUES, or the exit status once it has printed the help or a complaint. */
int reading_parse(struct reading *reading, int argc, char **argv, const struct own_option *own,
		  void (*print_help)(void));
void reading_release(struct reading *reading);

/* Complains and returns NULL on failure. Stores that cannot be read get a warning each. */
struct profile *reading_load(const struct reading *reading);

/* What a table or a graph is empty without. */
enum need {
	NEEDS_NOTHING,
	NEEDS_SAMPLES,
	NEEDS_GPU_WORK,
	NEEDS_GPU_TIME,
	NEEDS_GPU_ACTIVITY,
	NEEDS_GPU_WAITS,
	NEEDS_DEVICES,
	NEEDS_MEMORY,
	NEEDS_BUFFERS,
};

/* For output that cannot say so itself: says on standard error what it is, and what it lacks. */
void reading_remark(const struct profile *profile, enum need need);

/* Returns the exit status. */
int reading_write(const struct reading *reading, file_filler *fill, const void *subject);
