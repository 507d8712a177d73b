#include "daemon/order.h"

#include "analyze/rank_list.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define ADDRESS AGENT_ADDRESS_PREFIX "0b8f6c1e-3d52-4a7b-9c10-5e2f7a9d4c63"

static json_object *sample_order(void)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
	g_autoptr(GArray) ranks = NULL;

	g_array_append_vals(pids, (pid_t[]){ 12, 34 }, 2);
	assert_int_equal(rank_list_parse("0,4-7", &ranks, NULL), 0);
	return order_format(&(struct collector_options){ .run = "20260101T000000000Z-1a2b",
							 .command = "app \"x\"\n",
							 .agent_address = ADDRESS,
							 .user = &(struct identity){ .uid = 1000 },
							 .scope = &(struct scope){ .pids = pids },
							 .place = &(struct place){ .world = "8812.0" },
							 .ranks = ranks,
							 .frequency_hz = 99,
							 .has_memory = true,
							 .heap_interval = 4096 },
			    027);
}

static void an_order_arrives_as_it_was_given(G_GNUC_UNUSED void **state)
{
	g_autoptr(json_object) message = sample_order();
	struct order order;

	assert_int_equal(order_parse(message, &order, NULL), 0);
	assert_string_equal(order.options.command, "app \"x\"\n");
	assert_string_equal(order.options.agent_address, ADDRESS);
	assert_string_equal(order.options.place->world, "8812.0");
	assert_int_equal(order.options.scope->kind, SCOPE_PIDS);
	assert_int_equal(g_array_index(order.scope.pids, pid_t, 1), 34);
	assert_true(rank_list_has(order.options.ranks, 5) && !rank_list_has(order.ranks, 3));
	assert_int_equal(order.options.heap_interval, 4096);
	assert_int_equal(order.mask, 027);
	order_release(&order);
}

static void what_record_would_not_ask_is_refused(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "run", "\"../x\"" },	    { "run", "null" },	       { "run", "\"1Z-window\"" },
		{ "agent", "\"other\"" },   { "frequency_hz", "0" },   { "frequency_hz", "2001" },
		{ "duration_ns", "-1" },    { "memory", "0" },	       { "pids", "[0]" },
		{ "pids", "7" },	    { "job", "\"and-pids\"" }, { "ranks", "\"x\"" },
		{ "umask", "4096" },	    { "uid", "4294967296" },   { "command", "[]" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(json_object) message = sample_order();
		struct order order;

		json_object_object_add(message, cases[i][0], json_tokener_parse(cases[i][1]));
		assert_true(order_parse(message, &order, NULL) < 0);
		order_release(&order);
	}
}

static void a_damaged_order_is_refused_or_in_range(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(json_object) sample = sample_order();

	for (long round = 0; round < fuzz_rounds(5000); round++) {
		g_autofree char *text = damaged_text(random, json_object_to_json_string(sample));
		g_autoptr(GString) line = g_string_append_c(g_string_new(text), '\n');
		g_autoptr(json_object) message = wire_take(line);
		struct order order;

		if (!order_parse(message, &order, NULL)) {
			assert_in_range(order.options.frequency_hz, 1, ORDER_FREQUENCY_MAX_HZ);
			assert_null(strpbrk(order.options.run, "/."));
			assert_in_range(order.scope.kind, SCOPE_COMMAND, SCOPE_JOB);
		}
		order_release(&order);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_order_arrives_as_it_was_given),
		cmocka_unit_test(what_record_would_not_ask_is_refused),
		cmocka_unit_test(a_damaged_order_is_refused_or_in_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
