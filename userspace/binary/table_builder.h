/* table_builder.h - pack rules into the words that unwind_table.h describes, and check such words.
 */
#pragma once

#include "binary/worker.h"
#include "unwind_table.h"

struct table_builder;

struct table_builder *table_builder_new(void);

/* The rule holds from offset until the next one given. Offsets must rise. */
void table_builder_add(struct table_builder *builder, uint32_t offset,
		       const struct unwind_rule *rule);

/* Frees the builder. The last rule given must be UNWIND_NO_DATA. */
int table_builder_finish(struct table_builder *builder, struct unwind_table *table,
			 struct error *err);

/* Whether every lookup stays within the table's own words. */
bool unwind_table_is_sound(const struct unwind_table *table);
