/*
 * busy_hour RECORDING DIRECTORY - write an hour of a 128-core node, as the daemon would, and thin
 * it.
 *
 * Each of 128 ranks of job 1 draws its stacks from the samples of a real recording.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "history/shelf.h"
#include "history/windows.h"
#include "store/database.h"
#include "store/paths.h"
#include "store/table_reader.h"

#define RANKS 128
#define RATE_HZ 19
#define WINDOW_S 300
#define HOUR_S 3600
#define THIN_TO_NS (60 * NS_PER_S)

static struct error err;

static void check(int code)
{
	if (!code)
		return;
	complain("%s", err.text);
	exit(EXIT_FAILURE);
}

/* Returns the stack of each sample. The daemon reads no source lines. */
static GArray *copy_stacks(const char *path, struct store_writer *store)
{
	static const enum table_id tables[] = { TABLE_MODULES, TABLE_FUNCTIONS, TABLE_LOCATIONS,
						TABLE_STACKS };
	g_autoptr(GHashTable) texts = texts_new();
	g_autoptr(sqlite3) db = NULL;
	GArray *samples = g_array_new(false, false, sizeof(int64_t));

	check(store_open(path, &db, &err));
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		g_autoptr(GArray) rows = store_read_table(db, tables[i], texts);

		for (guint row = 0; row < rows->len; row++)
			store_put_row(store, tables[i],
				      rows->data + (size_t)row * g_array_get_element_size(rows));
	}

	g_autoptr(GArray) totals = store_read_table(db, TABLE_TOTALS, texts);

	for_each_row (const struct total_row, total, totals)
		for (int64_t i = 0; total->metric == METRIC_CPU && i < total->count; i++)
			g_array_append_val(samples, total->stack);
	return samples;
}

static void put_ranks(struct store_writer *store, int64_t start_ns, int64_t end_ns)
{
	for (int id = 1; id <= RANKS; id++) {
		store_put_process(store, &(struct process_row){ .id = id,
								.pid = id,
								.name = "lmp",
								.command = "lmp -in in.lj",
								.job = "1",
								.world = "1.0",
								.rank = id - 1,
								.world_size = RANKS,
								.start_ns = start_ns,
								.end_ns = end_ns });
		store_put_thread(store, &(struct thread_row){ id, id, id, "lmp" });
	}
}

static void put_second(struct store_writer *store, const GArray *samples, int64_t time_ns)
{
	for (int i = 0; i < RATE_HZ * RANKS; i++) {
		uint32_t rank = i % RANKS + 1;
		int64_t late_ns = g_random_int_range(0, 20 * NS_PER_US);
		struct record record = {
			.time_ns = time_ns + i * NS_PER_S / RATE_HZ / RANKS + late_ns,
			.thread = rank,
			.stack = g_array_index(samples, int64_t,
					       g_random_int_range(0, (int)samples->len)),
			.metric = METRIC_CPU,
			.count = 1,
			.weight = NS_PER_S / RATE_HZ
		};

		store_put_record(store, rank, &record);
	}
	store_writer_commit(store);
}

static void record_hour(const char *recording, const char *directory)
{
	struct run_row run = { .host = g_get_host_name(),
			       .command = "--all",
			       .frequency_hz = RATE_HZ,
			       .is_attached = true };
	struct windows *windows = windows_new(directory, &run, 0);
	struct store_writer *store = windows_store(windows);
	g_autoptr(GArray) samples = copy_stacks(recording, store);
	int64_t start_ns = (int64_t)now_ns();

	for (int second = 0; second <= HOUR_S; second++) {
		if (second == HOUR_S)
			put_ranks(store, start_ns, start_ns + HOUR_S * NS_PER_S - 1);
		if (second % WINDOW_S == 0)
			check(windows_turn(windows, start_ns + second * NS_PER_S, &err));
		if (second == HOUR_S)
			break;
		if (second % WINDOW_S == 0)
			put_ranks(store, start_ns, STORE_NONE);
		put_second(store, samples, start_ns + second * NS_PER_S);
	}
	windows_free(windows);
}

int main(int argc, char **argv)
{
	struct excerpt_order order = { .until_ns = FOREVER,
				       .uid = ANY_USER,
				       .resolution_ns = THIN_TO_NS,
				       .is_thinning = true,
				       .suffix = RUN_THINNED };
	struct excerpt excerpt;

	if (argc != 3)
		return EXIT_FAILURE;
	record_hour(argv[1], argv[2]);

	g_autoptr(GPtrArray) logs = shelf_list(argv[2]);

	for (guint i = 0; i < logs->len; i++)
		check(store_seal(((const struct shelved *)logs->pdata[i])->file->path, &err));

	g_autoptr(GPtrArray) windows = shelf_list(argv[2]);
	uint64_t began_ns = now_ns();
	g_autoptr(GPtrArray) files = g_ptr_array_new();

	for (guint i = 0; i < windows->len; i++)
		g_ptr_array_add(files, ((const struct shelved *)windows->pdata[i])->file);
	check(excerpt_make(files, &order, &excerpt, &err));

	g_autofree char *path =
		g_strdup_printf("%s/data/%s.%s.db", argv[2], excerpt.file->host, excerpt.file->run);
	size_t size;
	const char *content = g_bytes_get_data(excerpt.file->content, &size);

	printf("%" G_GINT64_FORMAT " %zu %f\n", shelf_bytes(windows), size,
	       (double)(now_ns() - began_ns) / NS_PER_S);
	for (guint i = 0; i < windows->len; i++)
		shelf_remove(((const struct shelved *)windows->pdata[i])->file->path);
	check(g_file_set_contents(path, content, (gssize)size, NULL)
		      ? shelf_label(path, &err)
		      : fail(&err, -1, "cannot write %s", path));
	store_file_free(excerpt.file);
	return EXIT_SUCCESS;
}
