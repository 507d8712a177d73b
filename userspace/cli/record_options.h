/* record_options.h - what record is asked to do. */
#pragma once

#include "collect/way.h"
#include "process/place.h"
#include "process/scope.h"

#define OPTIONS_ARE_GOOD (-1)

struct record_options {
	char *directory;
	unsigned int frequency_hz;
	uint64_t duration_ns;	/* 0 for no limit */
	GArray *ranks;		/* NULL for every process */
	uint64_t heap_interval; /* 0 without --heap */
	bool has_agent, has_memory, is_best_effort;
	enum way way;
	struct scope scope;
	struct place *place; /* NULL outside a launcher */
	char **command;	     /* empty unless the scope is a command */
	char *description;   /* the command, or the option that gave the scope */
};

/* Returns OPTIONS_ARE_GOOD, or the status to exit with. They are to be released either way. */
int record_options_parse(struct record_options *options, int argc, char **argv);
/* Finds out whether a launcher started us, and then names the directory if -o did not. */
void record_options_place(struct record_options *options, char **environment);
void record_options_release(struct record_options *options);
