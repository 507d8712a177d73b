/* The collector's reading of a ring that the job may have written anything to. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/agent_ring.h"
#include "fuzz_rounds.h"

struct fixture {
	struct agent_ring ring;
	GRand *random;
	GByteArray *written, *visited;
};

static int make_memfd(size_t size, int seals)
{
	int fd = memfd_create("test", MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(fd, size), 0);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
	return fd;
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = g_new0(struct fixture, 1);

	fixture->random = g_rand_new_with_seed(1);
	fixture->written = g_byte_array_new();
	fixture->visited = g_byte_array_new();
	return !agent_ring_open(&fixture->ring,
				make_memfd(AGENT_CHANNEL_SIZE, AGENT_CHANNEL_SEALS));
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	agent_ring_close(&fixture->ring);
	g_rand_free(fixture->random);
	g_byte_array_unref(fixture->written);
	g_byte_array_unref(fixture->visited);
	g_free(fixture);
	return 0;
}

static uint32_t below(const struct fixture *fixture, uint32_t limit)
{
	return g_rand_int_range(fixture->random, 0, (int32_t)limit);
}

/* Appends a zeroed record, which lasts until the next. */
static void *add(struct fixture *fixture, enum agent_record_kind kind, size_t size)
{
	size_t start = fixture->written->len;

	g_byte_array_set_size(fixture->written, start + size);

	struct agent_record *record = memset(fixture->written->data + start, 0, size);

	*record = (struct agent_record){ kind, size, 1000 + start };
	return record;
}

static struct agent_stack *add_stack(struct fixture *fixture, uint32_t frames, uint32_t slice)
{
	struct agent_stack *stack = add(fixture, AGENT_STACK,
					sizeof(*stack) + frames * sizeof(stack->frames[0]) + slice);

	stack->end = slice ? STACK_NO_TABLE : STACK_COMPLETE;
	stack->frame_count = frames;
	stack->slice_size = slice;
	return stack;
}

static struct agent_operation *add_operation(struct fixture *fixture)
{
	static const char texts[24] = "OpenCL\0gpu #0\0kernel\0pc";
	struct agent_operation *operation =
		add(fixture, AGENT_OPERATION, sizeof(*operation) + sizeof(texts));

	operation->shape.global_dimensions = 3;
	memcpy(operation->texts, texts, sizeof(texts));
	return operation;
}

static struct agent_thread *add_thread(struct fixture *fixture)
{
	struct agent_thread *thread = add(fixture, AGENT_THREAD, sizeof(*thread));

	thread->tid = 7;
	return thread;
}

static void add_sample(struct fixture *fixture, uint32_t frames)
{
	size_t frames_size = frames * sizeof(struct stack_frame);
	struct agent_sample *sample = add(fixture, AGENT_SAMPLE, sizeof(*sample) + frames_size);

	sample->periods = 1;
	sample->thread = (struct agent_thread){ .record.size = sizeof(sample->thread), .tid = 7 };
	sample->stack.record.size = sizeof(sample->stack) + frames_size;
	sample->stack.end = STACK_COMPLETE;
	sample->stack.frame_count = frames;
}

static void add_one_of_each(struct fixture *fixture, uint32_t slice_max)
{
	add_thread(fixture);
	add_operation(fixture);
	add_stack(fixture, 1 + below(fixture, 4), 8 * below(fixture, slice_max / 8 + 1));
	add(fixture, AGENT_CALL, sizeof(struct agent_call));
	add(fixture, AGENT_FAILED_CALL, sizeof(struct agent_call));
	add(fixture, AGENT_EXECUTION, sizeof(struct agent_execution));
	add_sample(fixture, 1 + below(fixture, 4));
	add(fixture, AGENT_MAPPINGS, sizeof(struct agent_mappings) + 8);
	add(fixture, AGENT_USAGE, sizeof(struct agent_usage));
	add(fixture, AGENT_NOTE, sizeof(struct agent_note));
	add(fixture, AGENT_RANGE, sizeof(struct agent_range) + 8);
	add(fixture, AGENT_RANGE_CHANGE, sizeof(struct agent_range_change));
}

/* Uses all that a record promises, in a copy of just its size, so that ASan sees any excess. */
static void use_record(const struct agent_record *record)
{
	g_autofree void *copy = g_memdup2(record, record->size);
	const struct agent_operation *operation = copy;
	const struct agent_stack *stack =
		record->kind == AGENT_SAMPLE ? &((struct agent_sample *)copy)->stack : copy;

	if (record->kind == AGENT_THREAD)
		assert_in_range(strlen(((struct agent_thread *)copy)->name), 0, 19);
	if (record->kind == AGENT_NOTE)
		assert_in_range(strlen(((struct agent_note *)copy)->text), 0, record->size);
	if (record->kind == AGENT_RANGE)
		assert_in_range(strlen(((struct agent_range *)copy)->name), 0, record->size);
	if (record->kind == AGENT_OPERATION) {
		const char *text = operation->texts;

		assert_in_range(operation->direction, 0, AGENT_DIRECTION_COUNT - 1);
		assert_in_range(operation->shape.global_dimensions, 0, AGENT_MAX_DIMENSIONS);
		assert_in_range(operation->shape.group_dimensions, 0, AGENT_MAX_DIMENSIONS);
		for (int i = 0; i < AGENT_TEXT_COUNT; i++)
			text += strlen(text) + 1;
		assert_true(text <= (char *)copy + record->size);
	}
	if (record->kind == AGENT_STACK || record->kind == AGENT_WARM_UP ||
	    record->kind == AGENT_SAMPLE) {
		assert_in_range(stack->end, STACK_COMPLETE, STACK_TOO_DEEP);
		assert_in_range(stack->frame_count, 1, STACK_MAX_FRAMES);
		assert_ptr_equal((char *)(stack->frames + stack->frame_count) + stack->slice_size,
				 (char *)copy + record->size);
	}
}

static bool keep(void *context, const struct agent_record *record, uint64_t end G_GNUC_UNUSED)
{
	use_record(record);
	g_byte_array_append(((struct fixture *)context)->visited, (const void *)record,
			    record->size);
	return true;
}

/* Puts what was written at start and reads it. Whatever is visited must be how that begins. */
static bool pass_through_ring(struct fixture *fixture, uint64_t start)
{
	const GByteArray *written = fixture->written;
	size_t offset = start % AGENT_RING_SIZE,
	       first = MIN(written->len, AGENT_RING_SIZE - offset);
	uint64_t position = start;

	assert_int_equal(pwrite(fixture->ring.fd, written->data, first, AGENT_HEADER_SIZE + offset),
			 first);
	assert_int_equal(pwrite(fixture->ring.fd, written->data + first, written->len - first,
				AGENT_HEADER_SIZE),
			 written->len - first);
	g_byte_array_set_size(fixture->visited, 0);

	bool is_intact =
		agent_ring_read(&fixture->ring, &position, start + written->len, keep, fixture);

	assert_int_equal(position - start, fixture->visited->len);
	assert_int_equal(is_intact, fixture->visited->len == written->len);
	assert_memory_equal(fixture->visited->data, written->data, fixture->visited->len);
	g_byte_array_set_size(fixture->written, 0);
	return is_intact;
}

static void only_a_sealed_memfd_of_the_right_size_is_a_channel(void **state G_GNUC_UNUSED)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	const int refused[] = { make_memfd(AGENT_CHANNEL_SIZE, 0),
				make_memfd(AGENT_CHANNEL_SIZE, F_SEAL_GROW | F_SEAL_SEAL),
				make_memfd(AGENT_CHANNEL_SIZE, AGENT_CHANNEL_SEALS | F_SEAL_WRITE),
				make_memfd(0, AGENT_CHANNEL_SEALS),
				ends[0],
				ends[1] };

	for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
		struct agent_ring ring = { 0 };

		assert_false(agent_ring_open(&ring, refused[i]));
		assert_int_equal(close(refused[i]), 0);
	}
}

static void records_come_whole_wherever_the_ring_ends(void **state)
{
	struct fixture *fixture = *state;

	for (uint64_t before_end = 0; before_end < 1024; before_end += 8) {
		add_one_of_each(fixture, 64);
		assert_true(pass_through_ring(fixture, 5 * (uint64_t)AGENT_RING_SIZE - before_end));
	}
}

static void a_full_ring_is_read(void **state)
{
	struct fixture *fixture = *state;

	add_stack(fixture, STACK_MAX_FRAMES, AGENT_SLICE_MAX);
	while (fixture->written->len < AGENT_RING_SIZE - AGENT_RECORD_MAX)
		add_one_of_each(fixture, AGENT_SLICE_MAX);
	assert_true(pass_through_ring(fixture, 123456));
}

static void an_impossible_head_is_damage(void **state)
{
	struct fixture *fixture = *state;
	const uint64_t heads[] = { 0, 4095, 4097, 4096 + AGENT_RING_SIZE + 8, UINT64_MAX };

	for (size_t i = 0; i < G_N_ELEMENTS(heads); i++) {
		uint64_t position = 4096;

		assert_false(agent_ring_read(&fixture->ring, &position, heads[i], keep, fixture));
		assert_int_equal(position, 4096);
	}
}

#define ASSERT_REFUSED(spoiling) ((spoiling), assert_false(pass_through_ring(fixture, 0)))

static void impossible_fields_are_damage(void **state)
{
	struct fixture *fixture = *state;
	const size_t call = sizeof(struct agent_call), execution = sizeof(struct agent_execution);

	ASSERT_REFUSED(add(fixture, 0, call));
	ASSERT_REFUSED(add(fixture, AGENT_EXECUTION + 1, call));
	ASSERT_REFUSED(add(fixture, AGENT_CALL, call + 8));
	ASSERT_REFUSED(add(fixture, AGENT_STACK, call));
	ASSERT_REFUSED(add_thread(fixture)->record.size = 0);
	ASSERT_REFUSED(add_thread(fixture)->tid = -1);
	ASSERT_REFUSED(memset(add_thread(fixture)->name, 'x', 20));
	ASSERT_REFUSED(add_operation(fixture)->texts[23] = 'x');
	ASSERT_REFUSED(add_operation(fixture)->direction = AGENT_DIRECTION_COUNT);
	ASSERT_REFUSED(add_operation(fixture)->shape.group_dimensions = 4);
	ASSERT_REFUSED(add_stack(fixture, 0, 0));
	ASSERT_REFUSED(add_stack(fixture, STACK_MAX_FRAMES + 1, 0));
	ASSERT_REFUSED(add_stack(fixture, 1, AGENT_SLICE_MAX + 8));
	ASSERT_REFUSED(add_stack(fixture, 1, 8)->end = STACK_COMPLETE);
	ASSERT_REFUSED(add_stack(fixture, 1, 0)->end = STACK_CONTINUES);
	ASSERT_REFUSED(add_stack(fixture, 1, 8)->slice_start = UINT64_MAX);
	ASSERT_REFUSED(((struct agent_call *)add(fixture, AGENT_CALL, call))->bytes = INT64_MAX);
	ASSERT_REFUSED(
		((struct agent_execution *)add(fixture, AGENT_EXECUTION, execution))->queued_ns =
			1001);
}

static void mutate(struct fixture *fixture)
{
	static const uint32_t edges[] = { 0, 1, 8, 16, 512, 513, 65536, 0x80000000, 0xfffffff8 };
	uint32_t *words = (uint32_t *)fixture->written->data;
	uint32_t *word = &words[below(fixture, fixture->written->len / 4)];

	switch (below(fixture, 4)) {
	case 0:
		*word ^= 1U << below(fixture, 32);
		break;
	case 1:
		*word = edges[below(fixture, G_N_ELEMENTS(edges))];
		break;
	case 2:
		*word = g_rand_int(fixture->random);
		break;
	default:
		g_byte_array_set_size(fixture->written, MAX(fixture->written->len, 24) - 8);
	}
}

static void mutated_records_are_refused_or_safe_to_use(void **state)
{
	struct fixture *fixture = *state;
	long rounds = fuzz_rounds(20000), intact = 0;

	for (long round = 0; round < rounds; round++) {
		add_one_of_each(fixture, 32);
		for (uint32_t left = 1 + below(fixture, 4); left; left--)
			mutate(fixture);
		intact += pass_through_ring(fixture, AGENT_RING_SIZE - 8 * below(fixture, 128));
	}
	assert_in_range(intact, rounds / 10, rounds - rounds / 10);
}

#define RING_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_sealed_memfd_of_the_right_size_is_a_channel),
		RING_TEST(records_come_whole_wherever_the_ring_ends),
		RING_TEST(a_full_ring_is_read),
		RING_TEST(an_impossible_head_is_damage),
		RING_TEST(impossible_fields_are_damage),
		RING_TEST(mutated_records_are_refused_or_safe_to_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
