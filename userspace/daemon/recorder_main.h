/* recorder_main.h - the child's side of recorder.h. */
#pragma once

#include "daemon/recorder.h"

struct recorder_plan {
	const struct config *config;
	const struct scope *scope;
	int64_t last_end_ns;
};

int recorder_main(const void *data, int socket);
