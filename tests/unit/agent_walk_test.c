/* The agent's walk reads its own stack and nothing else, whatever the tables say. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <pthread.h>
#include <sys/mman.h>

#include "agent/walk.h"
#include "fuzz_rounds.h"

#define CODE 0x400000
#define STACK_WORDS 2048
#define STACK_BYTES (STACK_WORDS * sizeof(uint64_t))
#define SERIAL 9

/* One mapping, whose table has a bucket, two rules and two rows: a function, and at 512 a root. */
struct tables {
	uint64_t unused;
	struct unwind_mapping mapping;
	struct unwind_bucket bucket;
	struct unwind_rule rules[2];
	struct unwind_row rows[2];
};

static const struct tables sound_tables = {
	.mapping = { CODE, 1024, 0, SERIAL, { offsetof(struct tables, bucket) / 8, 0, 1 } },
	.bucket = { 2 * (1 + 2 * UNWIND_RULE_WORDS), 2 },
	.rules = { { .kind = UNWIND_OFFSET,
		     .cfa_register = UNWIND_RSP,
		     .cfa_offset = 16,
		     .return_address = { -8, UNWIND_AT_CFA, 0 } },
		   { .kind = UNWIND_ROOT } },
	.rows = { { 0, 0 }, { 512, 1 } },
};

static struct tables *pool;
static uint64_t *stack;
static struct stack_frame frames[STACK_MAX_FRAMES];

/* Memory with a page on each side that faults. */
static void *map_guarded(size_t size)
{
	char *guarded = mmap(NULL, size + 2 * STACK_PAGE_SIZE, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_int_equal(mprotect(guarded + STACK_PAGE_SIZE, size, PROT_READ | PROT_WRITE), 0);
	return guarded + STACK_PAGE_SIZE;
}

static int set_up(void **state G_GNUC_UNUSED)
{
	pool = map_guarded(UNWIND_POOL_WORDS * sizeof(uint64_t));
	stack = map_guarded(STACK_BYTES);
	return 0;
}

/* Ends the stack with this many frames of the function, called from outermost. */
static struct caller plant(size_t depth, uint64_t outermost)
{
	*pool = sound_tables;
	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = CODE + 100;
	stack[STACK_WORDS - 1] = outermost;
	return (struct caller){ .pc = CODE + 50, .sp = (uintptr_t)&stack[STACK_WORDS - 2 * depth] };
}

static struct walk walk_from(struct caller caller)
{
	struct unwind_view view = { (uint64_t *)pool, { .position = 1, .mapping_count = 1 } };
	struct walk walk, hashed_only;

	walk_stack(&caller, (uintptr_t)&stack[STACK_WORDS], view, frames, &walk);
	walk_stack(&caller, (uintptr_t)&stack[STACK_WORDS], view, NULL, &hashed_only);
	assert_int_equal(walk.hash, hashed_only.hash);
	return walk;
}

static void a_walk_reaches_the_root(void **state G_GNUC_UNUSED)
{
	struct walk walk = walk_from(plant(3, CODE + 600));
	const uint64_t addresses[] = { CODE + 49, CODE + 99, CODE + 99, CODE + 599 };

	assert_int_equal(walk.end, STACK_COMPLETE);
	assert_int_equal(walk.frame_count, G_N_ELEMENTS(addresses));
	assert_int_equal(walk.slice_size, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
		assert_int_equal(frames[i].address, addresses[i]);
		assert_int_equal(frames[i].mapping, SERIAL);
	}
	assert_int_not_equal(walk.hash, walk_from(plant(3, CODE + 601)).hash);
	assert_int_not_equal(walk.hash, walk_from(plant(4, CODE + 600)).hash);
}

static void a_walk_ends_at_the_limits(void **state G_GNUC_UNUSED)
{
	assert_int_equal(walk_from(plant(STACK_MAX_FRAMES - 1, CODE + 600)).end, STACK_COMPLETE);
	assert_int_equal(walk_from(plant(STACK_MAX_FRAMES, CODE + 600)).end, STACK_TOO_DEEP);
	assert_int_equal(walk_from(plant(3, CODE + 100)).end, STACK_UNREADABLE);
}

static void a_miss_leaves_the_rest_of_the_stack_as_a_slice(void **state G_GNUC_UNUSED)
{
	struct caller caller = plant(10, CODE + 600);

	stack[STACK_WORDS - 17] = 0x777000;

	struct walk walk = walk_from(caller);

	assert_int_equal(walk.end, STACK_NO_TABLE);
	assert_int_equal(walk.frame_count, 3);
	assert_int_equal(frames[2].mapping, 0);
	assert_int_equal(walk.resume.pc, 0x777000);
	assert_int_equal(walk.slice_start, (uintptr_t)&stack[STACK_WORDS - 16]);
	assert_int_equal(walk.slice_size, 16 * sizeof(uint64_t));
}

static void wrong_tables_lead_to_no_fault(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint64_t top = (uintptr_t)&stack[STACK_WORDS];

	for (long round = fuzz_rounds(10000); round; round--) {
		struct caller caller = plant(g_rand_int_range(random, 1, 20), CODE + 600);

		for (int left = g_rand_int_range(random, 1, 6); left; left--)
			((uint8_t *)pool)[g_rand_int_range(random, 0, sizeof(*pool))] =
				g_rand_int_range(random, 0, left % 2 ? 8 : 256);

		struct walk walk = walk_from(caller);

		assert_in_range(walk.frame_count, 1, STACK_MAX_FRAMES);
		if (walk.slice_size)
			assert_in_range(walk.slice_start, caller.sp, top - walk.slice_size);
	}
}

static void *find_own_top(void *is_right)
{
	uint64_t here = (uintptr_t)__builtin_frame_address(0), top = walk_stack_top(here);

	*(bool *)is_right = top > here && !walk_stack_top((uintptr_t)&stack[5]) &&
			    !walk_stack_top((uintptr_t)frames) && walk_stack_top(here) == top &&
			    !walk_stack_top(top);
	return NULL;
}

static void only_a_threads_own_stack_has_a_top(void **state G_GNUC_UNUSED)
{
	bool in_main = false, in_thread = false;
	pthread_t thread;

	find_own_top(&in_main);
	assert_int_equal(pthread_create(&thread, NULL, find_own_top, &in_thread), 0);
	pthread_join(thread, NULL);
	assert_true(in_main);
	assert_true(in_thread);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_walk_reaches_the_root),
		cmocka_unit_test(a_walk_ends_at_the_limits),
		cmocka_unit_test(a_miss_leaves_the_rest_of_the_stack_as_a_slice),
		cmocka_unit_test(wrong_tables_lead_to_no_fault),
		cmocka_unit_test(only_a_threads_own_stack_has_a_top),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
