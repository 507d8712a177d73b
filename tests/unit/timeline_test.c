/* Events of all sources come out in order of time, each once and whole. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <stdbool.h>

#include "collect/timeline.h"
#include "fuzz_rounds.h"

#define PAYLOAD_MAX 40000

struct event {
	uint64_t time_ns, arrival;
	uint8_t payload[];
};

struct handled {
	uint64_t count, time_ns, arrival, limit_ns;
};

static void check_event(void *context, const void *data, size_t size)
{
	struct handled *handled = context;
	const struct event *event = data;

	assert_int_equal((uintptr_t)data % 8, 0);
	assert_in_range(event->time_ns, handled->time_ns, handled->limit_ns);
	assert_true(event->time_ns > handled->time_ns || event->arrival > handled->arrival);
	if (size > sizeof(*event))
		assert_int_equal(event->payload[size - sizeof(*event) - 1], event->arrival & 0xff);
	handled->time_ns = event->time_ns;
	handled->arrival = event->arrival;
	handled->count++;
}

static void events_come_out_by_time_then_arrival(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree struct event *event = g_malloc(sizeof(*event) + PAYLOAD_MAX);
	struct timeline *timeline = timeline_new();
	struct handled handled = { 0 };
	uint64_t added = 0;

	for (long round = 0; round < fuzz_rounds(100); round++) {
		bool is_burst = round % 25 == 3;

		for (int i = g_rand_int_range(random, 0, 200) + 300 * is_burst; i > 0; i--) {
			size_t size = g_rand_int_range(random, 0, is_burst ? PAYLOAD_MAX : 20);

			/* Some belong to later rounds. */
			event->time_ns = handled.limit_ns + g_rand_int_range(random, 1, 30);
			event->arrival = ++added;
			memset(event->payload, (uint8_t)added, size);
			timeline_add(timeline, event->time_ns, check_event, &handled, event,
				     sizeof(*event) + size);
		}
		handled.limit_ns += 10;
		timeline_advance(timeline, handled.limit_ns);
	}
	assert_true(handled.count < added);
	timeline_advance(timeline, handled.limit_ns = UINT64_MAX);
	assert_int_equal(handled.count, added);
	timeline_free(timeline);
}

static void take_turn(void *context, const void *data G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
	static int turns;

	*(int *)context = ++turns;
}

static void empty_events_of_one_time_keep_their_order(void **state G_GNUC_UNUSED)
{
	struct timeline *timeline = timeline_new();
	int turns[50] = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(turns); i++)
		timeline_add(timeline, 7, take_turn, &turns[i], NULL, 0);
	timeline_advance(timeline, 6);
	assert_int_equal(turns[0], 0);
	timeline_advance(timeline, 7);
	for (size_t i = 0; i < G_N_ELEMENTS(turns); i++)
		assert_int_equal(turns[i], i + 1);
	timeline_free(timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_come_out_by_time_then_arrival),
		cmocka_unit_test(empty_events_of_one_time_keep_their_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
