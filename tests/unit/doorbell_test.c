#include <glib/gstdio.h>

#include "base/clock.h"
#include "binary/amd_listing.h"
#include "collect/doorbell_uri.h"
#include "collect/queue_device.h"
#include "collect/queue_ledger.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define RUNS 20000

static struct queue_run runs[RUNS];
static unsigned int ends[RUNS];

static void count_end(struct queue_run *run)
{
	ends[run - runs]++;
}

static struct queue_ledger new_ledger(size_t run_count)
{
	struct queue_ledger ledger = { .ended = count_end, .size = RUNS };

	for (size_t i = 0; i < run_count; i++) {
		runs[i] = (struct queue_run){ .index = i };
		ends[i] = 0;
		queue_ledger_add(&ledger, &runs[i]);
	}
	return ledger;
}

/* As a sampler does. */
static void look(struct queue_ledger *ledger, struct queue_look *last, uint64_t read_index,
		 uint64_t write_index, uint64_t time_ns)
{
	struct queue_look now = queue_look_at(last, read_index, write_index, time_ns);

	if (queue_look_is_news(last, &now))
		queue_ledger_look(ledger, &now);
	*last = now;
}

/* Each is far shorter than the time between looks, and so is the idle time after it. */
static void short_kernels_get_their_share(G_GNUC_UNUSED void **state)
{
	static const uint64_t lengths_ns[] = { 10000, 90000, 300000, 0 }, idle_ns = 50000;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct queue_ledger ledger = new_ledger(RUNS);
	struct queue_look last = { 0 };
	uint64_t start_ns = NS_PER_S, look_ns = start_ns, sums_ns[4] = { 0 };

	for (size_t i = 0; i < RUNS; i++) {
		uint64_t end_ns = start_ns + lengths_ns[i % 4];

		for (start_ns = end_ns + idle_ns; look_ns < start_ns;
		     look_ns += g_rand_int_range(random, 100000, 300000))
			look(&ledger, &last, i + (look_ns >= end_ns), i + 1, look_ns);
	}
	look(&ledger, &last, RUNS, RUNS, look_ns);
	for (size_t i = 0; i < RUNS; i++) {
		assert_true(ends[i] == 1 && runs[i].is_timed);
		sums_ns[i % 4] += runs[i].estimate_ns;
	}
	for (size_t i = 0; i < 4; i++)
		assert_in_range(sums_ns[i] / (RUNS / 4), lengths_ns[i] * 85 / 100,
				lengths_ns[i] * 115 / 100);
}

static void what_ran_unwatched_is_untimed(G_GNUC_UNUSED void **state)
{
	struct queue_ledger ledger = new_ledger(6);
	struct queue_look last = { 0 };

	look(&ledger, &last, 1, 6, 1 * NS_PER_MS);
	look(&ledger, &last, 1, 6, 3 * NS_PER_MS);
	look(&ledger, &last, 3, 6, 5000 * NS_PER_MS);
	look(&ledger, &last, 3, 6, 6000 * NS_PER_MS);
	look(&ledger, &last, 4, 6, 6001 * NS_PER_MS);
	look(&ledger, &last, 4, 6, 6020 * NS_PER_MS);
	queue_ledger_close(&ledger);
	for (size_t i = 0; i < 6; i++) {
		static const uint64_t expected_ms[] = { 0, 2, 0, 1001, 19, 0 };

		assert_int_equal(ends[i], 1);
		assert_int_equal(runs[i].estimate_ns, expected_ms[i] * NS_PER_MS);
		assert_int_equal(runs[i].is_timed, expected_ms[i] > 0);
	}
}

static void any_looks_end_each_run_once_and_invent_no_time(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (long round = 0; round < fuzz_rounds(500); round++) {
		struct queue_ledger ledger = new_ledger(16);
		struct queue_look last = { 0 };
		uint64_t time_ns = 1, sum_ns = 0;

		ledger.is_early = round % 2;
		for (int i = 0; i < 30; i++)
			look(&ledger, &last,
			     last.read_index + g_rand_int_range(random, -1, 40) / 20,
			     g_rand_int_range(random, 14, 18),
			     time_ns += g_rand_int_range(random, 0, 2 * QUEUE_GAP_NS));
		queue_ledger_close(&ledger);
		for (size_t i = 0; i < 16; i++) {
			assert_int_equal(ends[i], 1);
			sum_ns += runs[i].estimate_ns;
		}
		assert_true(sum_ns < time_ns);
	}
}

static const struct {
	const char *text, *path;
	uint64_t start, end;
} uris[] = {
	{ "file:///a%20b/k%23.hsaco", "/a b/k#.hsaco", 0, UINT64_MAX },
	{ "file:///app#offset=8192&size=100", "/app", 8192, 8292 },
	{ "memory://71#offset=0x7f0000001000&size=16", NULL, 0x7f0000001000, 0x7f0000001010 },
};

static void uris_are_read_or_refused(G_GNUC_UNUSED void **state)
{
	static const char *const bad[] = { "",
					   "file://relative",
					   "file:///a%00b",
					   "file:///a%2",
					   "file:///a#offset=1",
					   "file:///a#offset=1&size=0",
					   "file:///a#offset=-1&size=2",
					   "file:///a#offset=1&size=18446744073709551615",
					   "memory://71" };
	struct code_uri uri;

	for (size_t i = 0; i < G_N_ELEMENTS(uris); i++) {
		assert_true(doorbell_uri_parse(uris[i].text, &uri));
		assert_int_equal(g_strcmp0(uri.path, uris[i].path), 0);
		assert_true(uri.start == uris[i].start && uri.end == uris[i].end);
		g_free(uri.path);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_false(doorbell_uri_parse(bad[i], &uri));
}

static const char maps[] =
	"7f00a0000000-7f00a0002000 rw-s c48d000000000000 00:05 512      /dev/kfd\n"
	"7f00a0002000-7f00a0003000 rw-s 848d000000000000 00:05 512      /dev/kfd\n"
	"7f00a0003000-7f00a0005000 rw-s c48d000000000000 08:01 99       /home/dev/kfd\n";

static void damaged_texts_give_sound_results(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (long round = 0; round < fuzz_rounds(300); round++) {
		g_autofree char *text = damaged_text(random, uris[round % G_N_ELEMENTS(uris)].text);
		g_autofree char *other = damaged_text(random, maps);
		struct code_uri uri = { 0 };

		if (doorbell_uri_parse(text, &uri))
			assert_true(uri.start < uri.end && (!uri.path || uri.path[0] == '/'));
		g_free(uri.path);
		assert_true(queue_device_id(other, 0x7f00a0000008) <= UINT16_MAX);
	}
}

static void a_doorbell_leads_to_its_gpu(G_GNUC_UNUSED void **state)
{
	g_autofree char *root = g_dir_make_tmp(NULL, NULL);
	g_autofree char *node = g_build_filename(root, "topology/nodes/2", NULL);
	g_autofree char *id = g_build_filename(node, "gpu_id", NULL);
	g_autofree char *properties = g_build_filename(node, "properties", NULL);

	assert_int_equal(queue_device_id(maps, 0x7f00a0001ff8), 0x1234);
	assert_int_equal(queue_device_id(maps, 0x7f00a0002000), 0);
	assert_int_equal(queue_device_id(maps, 0x7f00a0003000), 0);
	g_mkdir_with_parents(node, 0700);
	g_file_set_contents(id, "4660\n", -1, NULL);
	g_file_set_contents(properties, "simd_count 440\nlocation_id 49408\ndomain 1\n", -1, NULL);

	g_autofree char *address = queue_device_address(root, 0x1234);

	assert_string_equal(address, "0001:c1:00.0");
	assert_null(queue_device_address(root, 7));
	g_remove(id);
	g_remove(properties);
	for (; strlen(node) >= strlen(root); *strrchr(node, '/') = '\0')
		g_rmdir(node);
}

static void any_listing_from_a_worker_is_safe(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(4);
	GVariant *descriptor = g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE,
							 &(struct amd_descriptor){ .lds_bytes = 7 },
							 sizeof(struct amd_descriptor), 1);
	g_autoptr(GVariant) sound = g_variant_ref_sink(g_variant_new_parsed(
		"(uint32 0, [(uint64 64, b'short', [byte 1]), (128, b'a\\nb', %@ay)])",
		descriptor));
	gsize size = g_variant_get_size(sound);
	struct amd_listed_kernel kernel;

	assert_false(amd_listing_find(sound, 64, &kernel) || amd_listing_find(sound, 96, &kernel));
	assert_true(amd_listing_find(sound, 128, &kernel));
	assert_string_equal(kernel.name, "a\\x0ab");
	assert_int_equal(kernel.descriptor.lds_bytes, 7);
	g_free(kernel.name);
	for (long round = 0; round < fuzz_rounds(2000); round++) {
		uint8_t *bytes = g_memdup2(g_variant_get_data(sound), size);

		bytes[g_rand_int_range(random, 0, (int)size)] = g_rand_int(random);

		g_autoptr(GVariant) damaged = g_variant_ref_sink(g_variant_new_from_data(
			g_variant_get_type(sound), bytes, size, false, g_free, bytes));

		if (!amd_listing_find(damaged, 128, &kernel))
			continue;
		assert_true(g_utf8_validate(kernel.name, -1, NULL));
		g_free(kernel.name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(short_kernels_get_their_share),
		cmocka_unit_test(what_ran_unwatched_is_untimed),
		cmocka_unit_test(any_looks_end_each_run_once_and_invent_no_time),
		cmocka_unit_test(uris_are_read_or_refused),
		cmocka_unit_test(damaged_texts_give_sound_results),
		cmocka_unit_test(a_doorbell_leads_to_its_gpu),
		cmocka_unit_test(any_listing_from_a_worker_is_safe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
