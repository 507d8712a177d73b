/* replies.h - check a worker's replies and turn them into results. */
#pragma once

#include "binary/worker.h"

/* Each returns false, and sets nothing, for a reply that no sound worker would give. */
bool reply_read_table(GVariant *body, struct unwind_table *table);
bool reply_read_symbols(GVariant *body, const char *path, size_t count, struct symbols *symbols);
bool reply_read_lines(GVariant *body, size_t count, GArray **frames);
bool reply_read_sites(GVariant *body, size_t least, size_t most, GArray **offsets);

/* Returns a negative errno. */
int reply_read_error(GVariant *body, struct error *err);
