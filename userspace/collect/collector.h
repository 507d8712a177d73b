/* collector.h - the process that records one run on one node, as record tells it to. */
#pragma once

#include "base/identity.h"

struct collector_options {
	const char *directory;
	const char *run;
	const char *command;
	const char *agent_address; /* NULL if there is no agent */
	const struct identity *user;
	unsigned int frequency_hz;
};

/* Becomes the collector: for a child that has just been forked. control is as in control.h. */
__attribute__((noreturn)) void collector_run(const struct collector_options *options, int control);
