/* metrics_server.h - GET /metrics, for whoever has the token. It runs in the caller's thread. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct metrics_page {
	char *(*write)(void *context); /* for g_free() */
	void *context;
	char *token;
};

struct metrics_server;

/* page must outlast the server, and may change. */
int metrics_server_open(const char *address, const struct metrics_page *page,
			struct metrics_server **server, struct error *err);
void metrics_server_close(struct metrics_server *server);

int metrics_server_fd(const struct metrics_server *server);
/* Call metrics_server_run() when that is readable, and after at most this long. */
uint64_t metrics_server_patience_ns(const struct metrics_server *server);
void metrics_server_run(struct metrics_server *server);
