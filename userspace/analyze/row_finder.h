/* row_finder.h - row_index() without a search, for a table whose ids have gaps, as in an overview.
 */
#pragma once

#include "store/table_reader.h"

struct row_finder {
	GArray *rows;
	uint32_t *numbers; /* by id: 1 + the index of its first row, or 0 */
	int64_t id_count;  /* greater ids are searched for */
};

struct row_finder row_finder_of(GArray *rows);
void row_finder_release(struct row_finder *finder);

static inline gssize row_finder_index(const struct row_finder *finder, int64_t id)
{
	if (id <= 0 || id >= finder->id_count)
		return row_index(finder->rows, id);
	return finder->numbers[id] ? (gssize)finder->numbers[id] - 1 : NO_ROW;
}
