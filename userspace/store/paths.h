/* paths.h - a store is DIR/data/<host>.<run>.log until it is sealed, and then ends in .db. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STORE_DIRECTORY "data"
#define STORE_LOG_SUFFIX ".log"
#define STORE_SEALED_SUFFIX ".db"

/* All results are for g_free(). */
/* A run's id, which sorts by time: 20261225T041205123Z-SUFFIX. */
char *store_run_id(int64_t real_ns, const char *suffix);
/* One part of a path. What is not plain becomes %XX. */
char *store_escape_name(const char *text);
char *store_log_name(const char *host, const char *run);
char *store_sealed_path(const char *log_path);

/* False, with nothing set, unless name is a log's or a sealed store's. */
bool store_parse_name(const char *name, char **host, char **run);

/* The real time in a run's id, or 0. */
int64_t store_run_time(const char *run);

/* The suffixes of the daemon's stores. Those of one host are read together, as one run. */
#define RUN_WINDOW "window"
#define RUN_THINNED "thinned"
#define RUN_PART "part"
bool store_is_history(const char *run);

/* A phrase in the imperative, for a store that could not be written because of -errno. */
const char *store_cure_for(int code);

/* Syncs the finished file and gives it its name, unless that is taken. Returns a negative errno. */
int store_publish(int fd, const char *temporary, const char *path);
