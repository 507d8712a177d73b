#include "binary/unwind_rows.h"

#include "base/cleanup.h"
#include "binary/cfi.h"
#include "binary/known_code.h"

struct known_queue {
	const struct known_code *items;
	size_t count, next;
};

/* Code between FDEs has no data, unless it is known. */
static void add_gap(struct table_builder *builder, struct known_queue *known, struct code_range gap)
{
	static const struct unwind_rule no_data = { .kind = UNWIND_NO_DATA };

	for (; known->next < known->count; known->next++) {
		const struct known_code *item = &known->items[known->next];

		if (item->code.end <= gap.start)
			continue;
		if (item->code.start >= gap.end || gap.start >= gap.end)
			break;
		if (item->code.start > gap.start)
			table_builder_add(builder, gap.start, &no_data);
		table_builder_add(builder, MAX(item->code.start, gap.start), &item->rule);
		gap.start = item->code.end;
		if (gap.start > gap.end)
			break;
	}
	if (gap.start < gap.end)
		table_builder_add(builder, gap.start, &no_data);
}

int unwind_rows_build(struct elf_file *file, struct unwind_table *table, struct error *err)
{
	static const struct unwind_rule signal_rule = { .kind = UNWIND_SIGNAL };
	cleanup(frame_entries_release) struct frame_entries entries = frame_entries_read(file);
	g_autoptr(GArray) known = known_code_find(file, &entries);
	struct known_queue queue = { (struct known_code *)known->data, known->len, 0 };
	struct table_builder *builder = table_builder_new();
	bool may_be_libc = known_code_may_be_libc(file);
	uint32_t done = 0;

	for (guint i = 0; i < entries.fdes->len; i++) {
		const struct fde *fde = &g_array_index(entries.fdes, struct fde, i);

		add_gap(builder, &queue, (struct code_range){ done, fde->code.start });
		if ((may_be_libc || fde->cie->is_signal_frame) &&
		    known_code_is_sigreturn(file, fde))
			table_builder_add(builder, fde->code.start, &signal_rule);
		else if (!cfi_add_rows(fde, builder))
			elf_file_note_damage(file, "unwind data");
		done = fde->code.end;
	}
	add_gap(builder, &queue, (struct code_range){ done, UINT32_MAX });
	return table_builder_finish(builder, table, err);
}
