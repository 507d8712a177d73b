#include "analyze/row_finder.h"

/* A store is untrusted, and must not choose how much memory this takes. */
#define MAX_IDS_PER_ROW 16

static int64_t id_at(GArray *rows, guint index)
{
	return *(const int64_t *)(rows->data + (size_t)index * g_array_get_element_size(rows));
}

struct row_finder row_finder_of(GArray *rows)
{
	int64_t last = rows->len ? id_at(rows, rows->len - 1) : 0;
	int64_t count = CLAMP(last, 0, (int64_t)rows->len * MAX_IDS_PER_ROW) + 1;
	struct row_finder finder = { rows, g_new0(uint32_t, count), count };

	for (guint number = rows->len; number > 0; number--) {
		int64_t id = id_at(rows, number - 1);

		if (id > 0 && id < count)
			finder.numbers[id] = number;
	}
	return finder;
}

void row_finder_release(struct row_finder *finder)
{
	g_clear_pointer(&finder->numbers, g_free);
}
