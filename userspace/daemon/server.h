/* server.h - the socket on which users ask for their own history, for snapshots and to record. */
#pragma once

#include "daemon/config.h"
#include "history/snapshot.h"

#define ANSWER_TIME_LIMIT_S 120
#define ANSWER_BYTES_MAX (256U << 20)

struct server;

int server_open(const char *path, struct server **server, struct error *err);
/* Ends the answers that are under way. */
void server_close(struct server *server);

int server_fd(const struct server *server);

/* When that is readable. snapshot may be NULL. Returns false if the caller was turned away. */
bool server_accept(struct server *server, const struct config *config,
		   const struct snapshot *snapshot);

void server_note_end(struct server *server, pid_t child);
