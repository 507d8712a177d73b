#include "collect/listed_mappings.h"

#include "base/clock.h"
#include "collect/binaries.h"
#include "collect/unseen.h"
#include "process/procfs.h"

static void check_new_mappings(struct recording *recording, struct process *process,
			       uint32_t last_serial)
{
	for (guint i = 0; !process->is_left_out && i < process->space->mappings->len; i++) {
		const struct mapping *mapping = address_space_at(process->space, i);

		if (mapping->serial > last_serial)
			unseen_check_mapping(recording, process, mapping->binary->path);
	}
}

void listed_mappings_read(struct recording *recording, struct process *process)
{
	uint32_t last_serial = recording->processes->last_serial;

	if (process->forget_ns || !procfs_is_ours())
		return;
	procfs_read_mappings(recording->processes, process);
	check_new_mappings(recording, process, last_serial);
}

/* No event would tell if other code took the place of what is gone. */
static void keep_only(struct process *process, GHashTable *serials)
{
	struct address_space *space = address_space_new();

	for (guint i = 0; i < process->space->mappings->len; i++) {
		const struct mapping *mapping = address_space_at(process->space, i);

		if (g_hash_table_contains(serials, GUINT_TO_POINTER(mapping->serial)))
			address_space_map(&space, *mapping);
	}
	address_space_unref(process->space);
	process->space = space;
	process->republish_ns = 0;
}

void listed_mappings_take(struct recording *recording, struct process *process,
			  const struct agent_mappings *list)
{
	g_autofree char *text = g_strndup(list->text, list->record.size - sizeof(*list));
	g_autoptr(GHashTable) serials = g_hash_table_new(NULL, NULL);
	uint32_t last_serial = recording->processes->last_serial;
	struct mapping_event event;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (!procfs_parse_mapping(line, &event) || event.start >= event.end)
			continue;
		event.pid = process->pid;
		event.time_ns = MIN(list->record.time_ns, now_ns());
		procfs_add_mapping(recording->processes, process, &event);

		const struct mapping *mapping = address_space_find(process->space, event.start);

		if (mapping)
			g_hash_table_add(serials, GUINT_TO_POINTER(mapping->serial));
	}
	if (list->is_whole && g_hash_table_size(serials) < process->space->mappings->len)
		keep_only(process, serials);
	check_new_mappings(recording, process, last_serial);
}
