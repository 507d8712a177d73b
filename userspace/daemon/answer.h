/* answer.h - answer one request, with only what is the asker's own. docs/daemon.md has both. */
#pragma once

#include <sys/socket.h>

#include "daemon/config.h"
#include "daemon/seats.h"
#include "history/snapshot.h"

struct asking {
	const struct config *config;
	const struct snapshot *snapshot; /* may be NULL */
	struct seats *seats;
	struct ucred peer; /* as the kernel gives it */
};

/* For child_start(), with a struct asking. */
int answer(const void *data, int socket);
