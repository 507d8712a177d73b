/* contents.h - all the rows of one store, but for its blocks of samples and GPU events. */
#pragma once

#include "store/reader.h"
#include "store/schema.h"

/* As store_read_table() gives them. TABLE_BLOCKS has those of memory: process and data. */
struct store_contents {
	GArray *tables[TABLE_COUNT];
};

/* Threads may share texts. Release the contents even after a failure. */
int store_contents_read(const struct store_file *file, GHashTable *texts,
			struct store_contents *contents, struct error *err);
void store_contents_release(struct store_contents *contents);
