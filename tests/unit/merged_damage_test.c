/* A merged file is untrusted: damage gives no wrong figure, and a forgery no crash. */
#include <string.h>

#include "base/cleanup.h"
#include "fuzz_rounds.h"
#include "known_store.h"
#include "store/bytes.h"
#include "store/compression.h"
#include "store/merged.h"

#define FOLDED "export --format folded --by rank "

static void write_node(const char *directory, const char *host, int number)
{
	struct known_store *store = known_open(directory, host, "1", 10);
	uint32_t rank = known_rank(store, number);
	struct gpu_operation_row kernel = { .global_items = "8" };

	known_cpu(store, rank, "main|solve@a.c:1|+dot@a.c:2", 1 + number);
	known_cpu(store, known_thread(store, rank, "worker"), "cut=too_deep|MPI_Wait", 3);
	known_launch(store, rank, known_gpu_stack(store, "main", "k", kernel), 1, 5000);
	known_record(store, rank, known_stack(store, "main|grow"), METRIC_MEMORY, 1, 4096);
	store_put_resident_size(store->writer,
				&(struct resident_size_row){ rank, KNOWN_START_NS, 8192, 0 });
	store_put_process_memory(store->writer, &(struct process_memory_row){
							.process = rank, .peak_rss_bytes = 8192 });
	store_put_loss(store->writer, &(struct loss_row){ rank, "sample_ring_full", 1 });
	known_close(store);
}

/* Of two nodes, from "stores" into "out". */
static const char *write_merged(void)
{
	write_node("stores", "a", 0);
	write_node("stores", "b", 1);
	assert_int_equal(known_run("merge -o out stores").status, 0);
	return known_only_file("out");
}

/* With a list's checksum to match. */
static void forge_list(const char *path, const char *sql)
{
	g_autoptr(sqlite3) db = NULL;
	int64_t checksum;

	known_alter(path, sql);
	assert_int_equal(database_open_immutable(path, &db), SQLITE_OK);
	assert_int_equal(merged_sum_list(db, &checksum), SQLITE_OK);

	g_autofree char *update =
		g_strdup_printf("UPDATE list SET checksum = %" G_GINT64_FORMAT, checksum);

	known_alter(path, update);
}

static const struct store_file *first_entry(const char *path, GPtrArray *files)
{
	assert_int_equal(merged_list(path, files, NULL), 0);
	return files->pdata[0];
}

/* The first piece of that kind, with a checksum to match. */
static void forge_piece(const struct store_file *file, enum piece_kind kind, const void *content,
			size_t size)
{
	g_autoptr(GByteArray) frame = g_byte_array_new();
	g_autoptr(GString) sql = g_string_new("UPDATE pieces SET data = x'");

	compress_append(frame, content, size);
	for (guint i = 0; i < frame->len; i++)
		g_string_append_printf(sql, "%02x", frame->data[i]);
	g_string_append_printf(sql, "', checksum = %u WHERE store = 1 AND kind = %d",
			       merged_sum_piece(file, kind, 0, frame->data, frame->len), kind);
	known_alter(file->merged_path, sql->str);
}

static void *content_of(const struct store_file *file, enum piece_kind kind, size_t *size)
{
	cleanup(pieces_release) struct pieces pieces = pieces_of(file, kind);
	const void *frame = pieces_next(&pieces, size);

	assert_non_null(frame);
	return decompress(frame, *size, MERGED_PIECE_SIZE, size);
}

static void a_damaged_digest_gives_way_to_the_store(G_GNUC_UNUSED void **state)
{
	const char *path = write_merged();
	const char *expected = known_output(FOLDED "stores");

	known_alter(path, "UPDATE pieces SET store = -store WHERE kind;"
			  "UPDATE pieces SET store = 3 + store WHERE kind");
	assert_string_equal(known_output(FOLDED "out"), expected);
	assert_string_equal(known_output("report out"), known_output("report stores"));
	assert_complaint("merge -o again out", 1, "is damaged");
	known_alter(path, "DELETE FROM pieces WHERE NOT kind AND store = 2");

	struct outcome outcome = known_run("report out");

	assert_says(outcome.err, "the store of b in out/data/2-stores-");
	assert_says(outcome.out, "leave out 1 store that could not be read");
}

static void a_damaged_file_hides_no_other_and_is_not_merged(G_GNUC_UNUSED void **state)
{
	known_alter(write_merged(), "DELETE FROM stores WHERE id = 2");
	assert_complaint("report out", 1, "is damaged; copy it again, or remove the file");
	write_node("out", "c", 2);

	struct outcome outcome = known_run("report out");

	assert_says(outcome.err, ".merged is damaged");
	assert_says(outcome.out, "1 rank on 1 node");
	assert_says(outcome.out, "may lack the nodes in 1 merged file that could not be read");
	assert_complaint("merge -o again out", 1, ".merged is damaged");
}

static void other_releases_files_are_never_misread(G_GNUC_UNUSED void **state)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	const char *path = write_merged();
	size_t size;
	const struct store_file *first = first_entry(path, files);
	g_autofree void *of_other = content_of(files->pdata[1], PIECE_OF_DIGEST, &size);

	forge_piece(first, PIECE_OF_DIGEST, of_other, size);
	assert_omits(known_output(FOLDED "out"), "rank_0");
	forge_list(path, "UPDATE stores SET digest_columns = digest_columns - 1");
	assert_string_equal(known_output(FOLDED "out"), known_output(FOLDED "stores"));

	known_alter(path, "PRAGMA user_version = 99");
	assert_complaint("report out", 1, "has format version 99");

	known_alter("stores/data/b.1.db", "PRAGMA user_version = 99");
	assert_says(known_run("merge -o newer stores").err, "has format version 99");
	assert_says(known_run("report newer").err, "upgrade to a newer rankflame");
}

static void a_small_file_cannot_claim_much_memory_or_disk(G_GNUC_UNUSED void **state)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	g_autoptr(GByteArray) batch = g_byte_array_new();
	const char *path = write_merged();
	const guint rows = 64 << 20; /* of 144 bytes each, which no GArray holds */

	varint_append(batch, TABLE_PROCESSES);
	varint_append(batch, rows);
	varint_append(batch, 1);
	varint_append(batch, rows);
	g_byte_array_set_size(batch, batch->len + rows);
	memset(batch->data + batch->len - rows, 0, rows);
	forge_piece(first_entry(path, files), PIECE_OF_DIGEST, batch->data, batch->len);
	assert_string_equal(known_output(FOLDED "out"), known_output(FOLDED "stores"));

	forge_list(path, "UPDATE stores SET size = 1 << 40 WHERE id = 1");
	assert_says(known_run(FOLDED "out").err, "the store of a in out/data/");
}

static void random_damage_gives_no_wrong_figure(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(6);
	const char *path = write_merged();
	const char *expected = known_output(FOLDED "stores");
	g_autofree char *original = NULL;
	size_t size;

	assert_true(g_file_get_contents(path, &original, &size, NULL));
	for (long round = 0; round < fuzz_rounds(150); round++) {
		g_autofree char *damaged = g_memdup2(original, size);

		/* Most of a small file is empty. */
		for (int left = g_rand_int_range(random, 1, 6); left > 0;) {
			char *byte = &damaged[g_rand_int_range(random, 0, size)];

			left -= *byte != 0;
			*byte = *byte ? (char)g_rand_int(random) : 0;
		}
		g_file_set_contents_full(path, damaged,
					 round % 10 ? size : size * (round % 100) / 100,
					 G_FILE_SET_CONTENTS_NONE, 0600, NULL);

		struct outcome outcome = known_run(FOLDED "out");

		if (*outcome.err)
			assert_non_null(strstr(expected, outcome.out));
		else
			assert_string_equal(outcome.out, expected);
	}
}

/* Unlike a table's, a digest's rows can come in any order. */
static void forged_rows_crash_no_reader(G_GNUC_UNUSED void **state)
{
	static const char *const readers[] = {
		"report out",
		"report --table memory out",
		"report --table lines out",
		"report --table kernels out",
		"report --table jobs out",
		"report --table nodes out",
		"export --format svg --by thread out",
	};
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	g_autoptr(GRand) random = g_rand_new_with_seed(6);
	const struct store_file *file = first_entry(write_merged(), files);
	size_t size;
	g_autofree char *original = content_of(file, PIECE_OF_DIGEST, &size);

	for (long round = 0; round < fuzz_rounds(150); round++) {
		g_autofree char *forged = g_memdup2(original, size);
		size_t reader = round % 2 ? 0 : round / 2 % G_N_ELEMENTS(readers);

		/* The top bit says whether a number goes on, and with it kept more rows decode. */
		for (int left = g_rand_int_range(random, 1, 4); left > 0; left--)
			forged[g_rand_int_range(random, 0, size)] ^=
				(char)g_rand_int_range(random, 1, 128);
		forge_piece(file, reader ? PIECE_OF_DIGEST : PIECE_OF_OVERVIEW, forged, size);

		struct outcome outcome = known_run(readers[reader]);

		assert_int_equal(outcome.status, 0);
		assert_true(g_utf8_validate(outcome.out, -1, NULL));
		assert_null(strchr(outcome.out, '\033'));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(a_damaged_digest_gives_way_to_the_store),
		known_test(a_damaged_file_hides_no_other_and_is_not_merged),
		known_test(other_releases_files_are_never_misread),
		known_test(a_small_file_cannot_claim_much_memory_or_disk),
		known_test(random_damage_gives_no_wrong_figure),
		known_test(forged_rows_crash_no_reader),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
