/* Random work goes to one plain store and to windows, which must read alike however they are cut.
 */
#include <errno.h>
#include <glib/gstdio.h>

#include "base/clock.h"
#include "collect/catalog.h"
#include "daemon/retention.h"
#include "fuzz_rounds.h"
#include "history/shelf.h"
#include "history/windows.h"
#include "known_store.h"
#include "memory/ledger.h"
#include "store/paths.h"

#define PROCESSES 4 /* the first two are one rank of alice's, and the last is bob's */
#define FUNCTIONS 40
#define BLOCKS 24
#define WINDOW_COUNT 9
#define STEP_NS (10 * NS_PER_MS)
#define STEPS_IN_WINDOW 170

struct side {
	struct store_writer *store;
	struct catalog *catalog;
	struct ledger *ledgers[PROCESSES];
	struct site *sites[BLOCKS];
};

struct play {
	struct side sides[2];
	struct windows *windows;
	GRand *random;
	uint64_t time_ns, start_ns, block_bytes[BLOCKS];
};

static int rank_of(int process)
{
	return MAX(process - 2, 0);
}

static void put_process(const struct side *side, int id, uint64_t start_ns)
{
	store_put_process(side->store,
			  &(struct process_row){ .id = id,
						 .pid = 100 + id,
						 .name = "app",
						 .uid = id == PROCESSES ? KNOWN_BOB : KNOWN_ALICE,
						 .job = id == PROCESSES ? "2" : "1",
						 .world = "w",
						 .rank = id == PROCESSES ? STORE_NONE : rank_of(id),
						 .start_ns = (int64_t)start_ns,
						 .end_ns = STORE_NONE });
	store_put_thread(side->store, &(struct thread_row){ id, id, 100 + id, "app" });
}

static uint32_t stack_of(const struct side *side, int process, int function)
{
	g_autofree char *name =
		g_strdup_printf("%s_%d", process == PROCESSES ? "bobs" : "work", function);
	uint32_t module = catalog_module(side->catalog, "native", "app");
	uint32_t root = catalog_root(side->catalog, STACK_COMPLETE,
				     catalog_named_location(side->catalog, module, "main"));

	return catalog_callee(side->catalog, root,
			      catalog_named_location(side->catalog, module, name));
}

static void take_step(struct play *play)
{
	int block = g_rand_int_range(play->random, 0, BLOCKS), process = block % PROCESSES + 1;
	int function = g_rand_int_range(play->random, 0, FUNCTIONS);
	uint64_t amount = g_rand_int_range(play->random, 1, 1000000),
		 held = play->block_bytes[block];
	/* Some come after the next window has begun. */
	uint64_t late_ns = MIN(play->time_ns - play->start_ns, amount % 3 * STEP_NS);

	play->time_ns += STEP_NS;
	play->block_bytes[block] = held ? 0 : amount;
	for (struct side *side = play->sides; side < play->sides + 2; side++) {
		struct ledger *ledger = side->ledgers[rank_of(process)];
		struct record record = { play->time_ns - late_ns,
					 0,
					 process,
					 stack_of(side, process, function),
					 METRIC_CPU,
					 1,
					 NS_PER_MS };
		uint32_t kernel = catalog_gpu_location(
			side->catalog, "DRM", "ring",
			&(struct gpu_operation_row){ .device = "gpu", .timing = TIMING_DRIVER });

		store_put_record(side->store, process, &record);
		if (held)
			ledger_give_back(ledger, side->sites[block], held, play->time_ns);
		else
			side->sites[block] = ledger_take(
				ledger,
				(struct site_key){ process, process, record.stack, MEMORY_MAPPED },
				amount, play->time_ns);
		if (amount % 4 == 0)
			ledger_flush(ledger);
		record.stack = catalog_callee(side->catalog, stack_of(side, process, function % 2),
					      kernel);
		record.metric = METRIC_GPU_CALL;
		store_put_record(side->store, process, &record);
		record.metric = METRIC_GPU;
		record.weight = amount;
		store_put_record(side->store, process, &record);
	}
}

static void flush(const struct side *side)
{
	for (int i = 0; i < PROCESSES; i++)
		ledger_flush(side->ledgers[i]);
}

static void turn(struct play *play)
{
	struct side *side = &play->sides[1];

	flush(side);
	assert_int_equal(windows_turn(play->windows, ++play->time_ns, NULL), 0);
	for (int i = 0; i < PROCESSES; i++) {
		put_process(side, i + 1, play->start_ns);
		ledger_restate(side->ledgers[i], play->time_ns);
	}
	row_cache_sweep(windows_rows(play->windows));
	catalog_sweep(side->catalog, windows_rows(play->windows));
}

/* Leaves the directories "plain" and "history". Returns the real time of its middle. */
static int64_t play_out(uint32_t seed)
{
	uint64_t length_ns = STEP_NS * WINDOW_COUNT * (STEPS_IN_WINDOW + 1),
		 start_ns = now_ns() - length_ns;
	struct run_row run = { .id = "1",
			       .host = "node1",
			       .state = "finished",
			       .start_ns = (int64_t)start_ns,
			       .end_ns = (int64_t)now_ns(),
			       .is_attached = true };
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct play play = { .windows = windows_new("history", &run,
						    real_now_ns() - 2 * (int64_t)length_ns),
			     .random = random,
			     .time_ns = start_ns,
			     .start_ns = start_ns };
	g_autofree char *log = NULL;

	assert_int_equal(store_writer_open("plain", &run, &play.sides[0].store, NULL), 0);
	play.sides[1].store = windows_store(play.windows);
	for (struct side *side = play.sides; side < play.sides + 2; side++) {
		side->catalog = catalog_new(side->store);
		for (int i = 0; i < PROCESSES; i++) {
			side->ledgers[i] = ledger_new(side->store);
			put_process(side, i + 1, start_ns);
		}
	}
	for (int step = 0; step < WINDOW_COUNT * STEPS_IN_WINDOW; step++) {
		if (step % STEPS_IN_WINDOW == 0)
			turn(&play);
		take_step(&play);
	}
	for (struct side *side = play.sides; side < play.sides + 2; side++) {
		flush(side);
		catalog_free(side->catalog);
		for (int i = 0; i < PROCESSES; i++)
			ledger_free(side->ledgers[i]);
	}
	assert_int_equal(store_writer_close(play.sides[0].store, &log, NULL), 0);
	windows_free(play.windows);
	return real_now_ns() - (int64_t)length_ns / 2;
}

/* A rank's processes come in the order of their first rows, which a window's edge can change. */
static char *comparable_output(const char *command)
{
	g_auto(GStrv) lines = g_strsplit(known_run(command).out, "\n", 0);

	if (strstr(command, "--by process"))
		qsort(lines, g_strv_length(lines), sizeof(*lines), known_compare_texts);
	return g_strjoinv("\n", lines);
}

static void assert_reads_alike(const char *selection)
{
	static const char *const commands[] = {
		"export --format folded --by process",
		"export --format folded --by process --metric peak",
		"export --format folded --metric allocated",
		"export --format folded --metric live",
		"report --format csv --table kernels",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		g_autofree char *plain = g_strdup_printf("%s %s plain", commands[i], selection);
		g_autofree char *history = g_strdup_printf("%s %s history", commands[i], selection);
		g_autofree char *expected = comparable_output(plain);
		g_autofree char *found = comparable_output(history);

		assert_true(strlen(expected) > 20);
		assert_string_equal(found, expected);
	}
}

static void thin(void)
{
	struct config config = { .directory = "history",
				 .window_ns = NS_PER_MS / 12, /* so each is thinned alone */
				 .thin_after_ns = 3600 * NS_PER_S,
				 .thin_to_ns = 2 * NS_PER_S,
				 .max_age_ns = 3600 * NS_PER_S,
				 .max_disk_bytes = 1 << 30 };

	assert_true(retention_tend(&config, NULL));
	config.thin_after_ns = 0;
	g_usleep(20000);
	assert_true(retention_tend(&config, NULL));

	g_autoptr(GPtrArray) windows = shelf_list("history");

	for (guint i = 0; i < windows->len; i++)
		assert_true(((const struct shelved *)windows->pdata[i])->is_thinned);
	assert_true(windows->len > 1);
	assert_says(known_output("report history"), "because the daemon was not recording");
}

static void windows_read_as_one_recording_thinned_or_not(G_GNUC_UNUSED void **state)
{
	for (long seed = 1; seed <= fuzz_rounds(2); seed++) {
		g_autofree char *directory = g_strdup_printf("%ld", seed);

		assert_false(g_mkdir(directory, 0700) || g_chdir(directory));
		play_out(seed);
		assert_reads_alike("");
		assert_reads_alike("--job 1");
		thin();
		assert_reads_alike("");
		assert_false(g_chdir(".."));
	}
}

static void save(const struct excerpt *excerpt)
{
	g_autofree char *path = g_strdup_printf("history/node1.%s.db", excerpt->file->run);
	size_t size;
	const char *data = g_bytes_get_data(excerpt->file->content, &size);

	assert_true(g_file_set_contents(path, data, (gssize)size, NULL));
	store_file_free(excerpt->file);
}

/* As when a file's symbols come too late for a window: what is held moves to other stacks. */
static void thinning_keeps_peaks_where_windows_name_a_stack_differently(G_GNUC_UNUSED void **state)
{
	static const char command[] = "export --format folded --by process --metric peak history";
	struct config config = { .directory = "history",
				 .window_ns = NS_PER_S,
				 .thin_after_ns = 3600 * NS_PER_S,
				 .max_age_ns = 3600 * NS_PER_S,
				 .max_disk_bytes = 1 << 30 };

	play_out(1);
	assert_true(retention_tend(&config, NULL));

	g_autoptr(GPtrArray) windows = shelf_list("history");

	for (guint i = 0; i < windows->len; i += 2)
		known_alter(((const struct shelved *)windows->pdata[i])->file->path,
			    "UPDATE functions SET name = 'unnamed_' || name");

	g_autofree char *before = g_strdup(known_run(command).out);
	struct excerpt_order order = { .until_ns = FOREVER,
				       .uid = ANY_USER,
				       .is_thinning = true,
				       .resolution_ns = 2 * NS_PER_S,
				       .suffix = RUN_THINNED };
	struct excerpt excerpt;

	assert_false(g_rename("history", "whole") || g_mkdir("history", 0700));
	assert_int_equal(shelf_excerpt("whole", order, &excerpt, NULL), 0);
	save(&excerpt);
	assert_string_equal(known_run(command).out, before);
}

static int64_t add_part(int64_t since_ns, int64_t until_ns)
{
	struct excerpt_order order = {
		since_ns,	  until_ns,	     "1", KNOWN_ALICE, .hides_private = true,
		.is_exact = true, .suffix = RUN_PART
	};
	struct excerpt excerpt;

	assert_int_equal(shelf_excerpt("whole", order, &excerpt, NULL), 0);

	size_t size;
	const char *data = g_bytes_get_data(excerpt.file->content, &size);

	assert_null(memmem(data, size, "bobs", 4));
	save(&excerpt);
	return until_ns;
}

static void parts_cut_anywhere_join_up_again_and_overlaps_count_once(G_GNUC_UNUSED void **state)
{
	int64_t middle_ns = play_out(7);

	assert_false(g_rename("history", "whole") || g_mkdir("history", 0700));
	add_part(add_part(add_part(0, middle_ns - 3 * NS_PER_S), middle_ns), FOREVER);
	assert_reads_alike("--job 1");
	add_part(middle_ns - NS_PER_S, middle_ns + NS_PER_S);
	assert_reads_alike("--job 1");
}

static void an_excerpt_too_large_is_refused(G_GNUC_UNUSED void **state)
{
	struct excerpt_order order = {
		.until_ns = FOREVER, .uid = ANY_USER, .suffix = RUN_PART, .max_bytes = 1
	};
	struct error err;

	play_out(1);
	assert_int_equal(shelf_excerpt("history", order, &(struct excerpt){ 0 }, &err), -EFBIG);
	assert_says(err.text, "a shorter span");
}

static void damaged_windows_are_read_safely(G_GNUC_UNUSED void **state)
{
	static const char *const values[] = {
		"NULL", "0", "-1", "1", "9223372036854775807", "-9223372036854775807", "'x'"
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	play_out(1);
	thin();

	g_autoptr(GPtrArray) windows = shelf_list("history");
	const char *path = ((const struct shelved *)windows->pdata[0])->file->path;
	g_autofree char *sound = NULL;
	size_t size;

	assert_true(g_file_get_contents(path, &sound, &size, NULL));
	for (long round = 0; round < fuzz_rounds(60); round++) {
		assert_true(g_file_set_contents_full(path, sound, (gssize)size, 0, 0600, NULL));
		for (int i = 0; i < 8; i++) {
			const struct schema_table *table =
				&store_tables[g_rand_int_range(random, 0, TABLE_COUNT)];
			int column = g_rand_int_range(random, 0, (int)schema_column_count(table));
			g_autofree char *sql = g_strdup_printf(
				"UPDATE OR IGNORE %s SET %s = %s", table->name,
				table->columns[column].name,
				values[g_rand_int_range(random, column < (int)table->key_count,
							(int)G_N_ELEMENTS(values) - !column)]);

			known_alter(path, sql);
		}
		assert_in_range(known_run(round % 2 ? "report --since 1h history"
						    : "report --table jobs history")
					.status,
				0, 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(windows_read_as_one_recording_thinned_or_not),
		known_test(thinning_keeps_peaks_where_windows_name_a_stack_differently),
		known_test(parts_cut_anywhere_join_up_again_and_overlaps_count_once),
		known_test(an_excerpt_too_large_is_refused),
		known_test(damaged_windows_are_read_safely),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
