/* client.h - ask the local daemon. Each gives -ENOTCONN if there is none. */
#pragma once

#include "history/excerpt.h"
#include "history/snapshot.h"

/* A descriptor, or a negative errno. */
int client_connect(const char *path);

/* Of the order, it takes the span, the job and the uid. -ESRCH if there is nothing. */
int client_ask_history(const char *path, const struct excerpt_order *order, struct excerpt *excerpt,
		       struct error *err);

int client_ask_live(const char *path, struct snapshot **snapshot, struct error *err);
