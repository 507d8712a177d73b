/* summary_devices.c - a line for each GPU, and who holds one without being seen. */
#include "analyze/device_levels.h"
#include "output/layout.h"
#include "output/rank_names.h"
#include "output/summary.h"
#include "output/table_formats.h"

#define MAX_ROWS 8
#define MAX_NAME_WIDTH 60

static const struct column device_columns[] = {
	{ "host", CELL_TEXT, NULL },	     { "address", CELL_TEXT, NULL },
	{ "device", CELL_NAME, NULL },	     { "load", CELL_PERCENT, NULL },
	{ "peak memory", CELL_BYTES, NULL }, { "of", CELL_BYTES, NULL },
	{ "clock", CELL_MEGAHERTZ, NULL },   { "power", CELL_WATTS, NULL },
};

static const char *name_of(const struct device *device)
{
	return device ? device->name ?: device->driver : NULL;
}

void summary_write_devices(const struct profile *profile, FILE *out)
{
	const GPtrArray *devices = profile->devices;
	g_autoptr(owned_table) table = table_new(device_columns, G_N_ELEMENTS(device_columns));

	if (!devices->len)
		return;
	for (guint i = 0; i < MIN(devices->len, MAX_ROWS); i++) {
		const struct device *device = devices->pdata[i];
		struct device_levels levels = device_levels_of(device);

		table_add(table, text_cell(profile->nodes->len > 1 ? device->node->host : NULL),
			  text_cell(device->address), text_cell(name_of(device) ?: UNKNOWN_NAME),
			  levels.load.mean, levels.memory.peak,
			  id_cell(levels.memory.peak.is_set ? device->memory_bytes : STORE_NONE),
			  levels.clock.mean, levels.power.mean);
	}
	fputs("\nGPUs, each as a whole, whoever used it (load, clock and power are means)\n", out);
	table_write_page(table, out);
	if (devices->len > MAX_ROWS)
		fprintf(out, "  … and %s more: see rankflame report --table devices\n",
			format_count(devices->len - MAX_ROWS).text);
}

/* The ranks of one world, or a job's other processes, on devices of one name. */
struct holders {
	const struct job *job;
	const char *world_label, *device;
	GPtrArray *ranks;
};

static void add_holder(struct keyed *groups, const struct device_share *share)
{
	const struct rank *rank = share->rank;
	struct holders key = { .job = rank->job,
			       .world_label = rank->world_label,
			       .device = name_of(share->device) };
	struct holders *group = keyed_get(groups, &key);

	group->ranks = group->ranks ?: g_ptr_array_new();
	if (!group->ranks->len || group->ranks->pdata[group->ranks->len - 1] != rank)
		g_ptr_array_add(group->ranks, (void *)rank);
}

static char *describe_holders(const struct profile *profile, const struct holders *group)
{
	g_autofree char *names = rank_names(profile, group->ranks);
	g_autofree char *device = text_abridge(group->device ?: "a GPU", MAX_NAME_WIDTH);

	return g_strdup_printf("%s held %s, but %s kernels there are not seen.", capitalise(names),
			       device, group->ranks->len == 1 ? "its" : "their");
}

void summary_add_unseen_kernels(GPtrArray *caveats, const struct profile *profile)
{
	g_autoptr(keyed_set) groups = keyed_new(struct holders, ranks);
	const GPtrArray *shares = profile->device_shares->entries;

	for (guint i = 0; i < shares->len; i++)
		if (((const struct device_share *)shares->pdata[i])->has_unseen_kernels)
			add_holder(groups, shares->pdata[i]);
	for (guint i = 0; i < groups->entries->len; i++) {
		struct holders *group = groups->entries->pdata[i];

		g_ptr_array_add(caveats, describe_holders(profile, group));
		g_ptr_array_unref(group->ranks);
	}
}
