/* summary_sycl.c - why the sizes of SYCL kernels are not the ranges that the programmer wrote. */
#include <string.h>

#include "analyze/gpu_work.h"
#include "analyze/sycl_names.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/table_formats.h"

#define MAX_ROWS 6

enum change {
	REVERSED = 1,
	ROUNDED_UP = 2,
	CUT = 4
};

static const struct column columns[] = {
	{ "kernel", CELL_NAME, NULL },
	{ "range<>", CELL_TEXT, NULL },
	{ "launched as", CELL_TEXT, NULL },
	{ "change", CELL_TEXT, NULL },
};

static const struct {
	enum change change;
	const char *word, *reason;
} changes[] = {
	{ REVERSED, "reversed",
	  "SYCL's last index varies fastest and the device's first, so the runtime reverses "
	  "ranges and group sizes." },
	{ ROUNDED_UP, "rounded up",
	  "It rounds an awkward range up to allow larger groups, and the extra work-items do "
	  "nothing; SYCL_DISABLE_PARALLEL_FOR_RANGE_ROUNDING=1 stops that." },
	{ CUT, "cut",
	  "It cuts a range that is too large for the device, and each work-item then takes several "
	  "turns." },
};

struct difference {
	const char *kernel, *range_items, *global_items;
	bool is_listed;
};

/* A set of enum change. */
static unsigned changes_of(const struct gpu_work *work)
{
	if (!work->range_items || !work->global_items || work->range_items == work->global_items)
		return 0;

	g_auto(GStrv) written = g_strsplit(work->range_items, "x", -1);
	g_auto(GStrv) launched = g_strsplit(work->global_items, "x", -1);
	guint count = g_strv_length(written);
	unsigned found = count > 1 ? REVERSED : 0;

	if (count != g_strv_length(launched))
		return 0;
	for (guint i = 0; i < count; i++) {
		uint64_t before = g_ascii_strtoull(written[i], NULL, 10);
		uint64_t after = g_ascii_strtoull(launched[count - 1 - i], NULL, 10);

		found |= after > before ? ROUNDED_UP : after < before ? CUT : 0;
	}
	return found;
}

/* For g_free(). */
static char *describe(unsigned found, bool with_reasons)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
		if (!(found & changes[i].change))
			continue;
		if (text->len)
			g_string_append(text, with_reasons ? " " : ", ");
		g_string_append(text, with_reasons ? changes[i].reason : changes[i].word);
	}
	return g_string_free(text, false);
}

static void write_differences(const struct profile *profile, FILE *out)
{
	g_autoptr(keyed_set) all = gpu_work_collect(profile, NULL, GPU_KERNELS);
	g_autoptr(keyed_set) seen = keyed_new(struct difference, is_listed);
	g_autoptr(owned_table) table = table_new(columns, G_N_ELEMENTS(columns));
	unsigned all_found = 0;

	for (guint i = 0; i < all->entries->len; i++) {
		const struct gpu_work *work = all->entries->pdata[i];
		struct difference key = { work->kernel, work->range_items, work->global_items, 0 };
		unsigned found = changes_of(work);
		struct difference *difference = found ? keyed_get(seen, &key) : NULL;

		all_found |= found;
		if (!difference || difference->is_listed || table_row_count(table) == MAX_ROWS)
			continue;
		difference->is_listed = true;
		table_add(table, text_cell(work->kernel), text_cell(work->range_items),
			  text_cell(work->global_items), table_keep(table, describe(found, false)));
	}
	if (!all_found)
		return;

	g_autofree char *reasons = describe(all_found, true);

	fputs("\nSYCL kernels that were not launched with the range<> in the source\n", out);
	table_write_page(table, out);
	if (seen->entries->len > MAX_ROWS)
		fprintf(out, "  … and %s more: see rankflame report --table kernels\n",
			format_count(seen->entries->len - MAX_ROWS).text);
	print_paragraph(out, 2, "  %s", reasons);
}

static bool has_unknown_range(const struct rank *rank)
{
	for_each_total (total, rank) {
		const struct gpu_operation_row *operation = total->leaf->operation;

		if (operation && operation->global_items && !operation->range_items &&
		    sycl_is_kernel(total->leaf->symbol))
			return true;
	}
	return false;
}

void summary_write_sycl(const struct profile *profile, FILE *out)
{
	write_differences(profile, out);
	for (guint i = 0; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);

		if (!rank->has_gpu_work || !has_unknown_range(rank))
			continue;
		fputc('\n', out);
		print_paragraph(
			out, 0,
			"The range<> of some SYCL kernels was not seen. Their sizes are as "
			"launched: the runtime reverses a range, and may round it up or, for "
			"a reduction, choose its own.");
		return;
	}
}
