/* paths.h - a store is DIR/data/<host>.<run>.log until it is sealed, and then ends in .db. */
#pragma once

#include <stdbool.h>

#define STORE_DIRECTORY "data"
#define STORE_LOG_SUFFIX ".log"
#define STORE_SEALED_SUFFIX ".db"

/* All results are for g_free(). */
char *store_log_name(const char *host, const char *run);
char *store_sealed_path(const char *log_path);

/* False, with nothing set, unless name is a log's or a sealed store's. */
bool store_parse_name(const char *name, char **host, char **run);

/* A phrase in the imperative, for a store that could not be written because of -errno. */
const char *store_cure_for(int code);
