/* table_devices.c - each GPU: as a whole, over time, and as each rank used it. */
#include "analyze/device_levels.h"
#include "analyze/table.h"

/* clang-format off */
#define DEVICE_COLUMNS				\
	{ "host", CELL_TEXT, NULL },		\
	{ "device", CELL_NAME, NULL },		\
	{ "address", CELL_TEXT, NULL }
/* clang-format on */

#define DEVICE_CELLS(device) \
	text_cell((device)->node->host), text_cell((device)->name), text_cell((device)->address)

static const struct column device_columns[] = {
	DEVICE_COLUMNS,
	{ "driver", CELL_TEXT, NULL },
	{ "memory_bytes", CELL_BYTES, "memory" },
	{ "mean_load_pct", CELL_PERCENT, "mean load" },
	{ "peak_load_pct", CELL_PERCENT, "peak load" },
	{ "mean_used_bytes", CELL_BYTES, "mean used" },
	{ "peak_used_bytes", CELL_BYTES, "peak used" },
	{ "mean_clock_mhz", CELL_MEGAHERTZ, "mean clock" },
	{ "peak_clock_mhz", CELL_MEGAHERTZ, "peak clock" },
	{ "mean_power_w", CELL_WATTS, "mean power" },
	{ "peak_power_w", CELL_WATTS, "peak power" },
	{ "readings", CELL_COUNT, NULL },
};

struct table *devices_table(const struct profile *profile)
{
	struct table *table = table_new(device_columns, G_N_ELEMENTS(device_columns));

	for (guint i = 0; i < profile->devices->len; i++) {
		const struct device *device = profile->devices->pdata[i];
		struct device_levels levels = device_levels_of(device);

		table_add(table, DEVICE_CELLS(device), text_cell(device->driver),
			  id_cell(device->memory_bytes), levels.load.mean, levels.load.peak,
			  levels.memory.mean, levels.memory.peak, levels.clock.mean,
			  levels.clock.peak, levels.power.mean, levels.power.peak,
			  number_cell(device->reading_count));
	}
	return table;
}

static const struct column reading_columns[] = {
	DEVICE_COLUMNS,
	{ "time_s", CELL_SECONDS, "time" },
	{ "load_pct", CELL_PERCENT, "load" },
	{ "used_bytes", CELL_BYTES, "used" },
	{ "clock_mhz", CELL_MEGAHERTZ, "clock" },
	{ "power_w", CELL_WATTS, "power" },
};

static void add_readings(struct table *table, const struct device *device)
{
	for (size_t i = 0; i < device->reading_count; i++) {
		const struct device_reading_row *reading = &device->readings[i];

		table_add(table, DEVICE_CELLS(device),
			  number_cell(node_run_time(device->node, reading->time_ns)),
			  id_cell(load_of(reading)), id_cell(reading->memory_bytes),
			  id_cell(reading->clock_mhz), id_cell(reading->power_mw));
	}
}

struct table *device_readings_table(const struct profile *profile)
{
	struct table *table = table_new(reading_columns, G_N_ELEMENTS(reading_columns));

	for (guint i = 0; i < profile->devices->len; i++)
		add_readings(table, profile->devices->pdata[i]);
	return table;
}

static const struct column share_columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	DEVICE_COLUMNS,
	{ "busy_s", CELL_SECONDS, "busy" },
	{ "busy_pct", CELL_PERCENT, "of the time" },
	{ "peak_used_bytes", CELL_BYTES, "peak used" },
	{ "unseen_kernels", CELL_NUMBER, "unseen kernels" },
	{ "pid", CELL_NUMBER, NULL },
	{ "job", CELL_TEXT, NULL },
	{ "world", CELL_TEXT, NULL },
	{ "user", CELL_TEXT, NULL },
};

/* Engines run side by side, so this can pass 100%. */
static struct cell busy_cell(const struct device_share *share, const struct node *node)
{
	double hundredths = 1e4 * share->busy_ns / MAX(node->duration_ns, 1);

	return cell_if(share->has_busy_time && node->duration_ns, MIN(hundredths, 0x1p63));
}

struct table *device_shares_table(const struct profile *profile)
{
	struct table *table = table_new(share_columns, G_N_ELEMENTS(share_columns));
	const GPtrArray *shares = profile->device_shares->entries;

	for (guint i = 0; i < shares->len; i++) {
		const struct device_share *share = shares->pdata[i];
		const struct rank *rank = share->rank;
		const struct device unknown = { .node = rank->application->node };
		const struct device *device = share->device ?: &unknown;

		table_add(table, id_cell(rank->number), DEVICE_CELLS(device),
			  cell_if(share->has_busy_time, share->busy_ns),
			  busy_cell(share, device->node),
			  cell_if(share->has_memory, share->peak_memory_bytes),
			  number_cell(share->has_unseen_kernels), id_cell(rank->application->pid),
			  text_cell(rank->job->id), text_cell(rank->world),
			  text_cell(user_name(rank->job)));
	}
	return table;
}
