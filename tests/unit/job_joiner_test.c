#include "collect/job_joiner.h"

#include "fuzz_rounds.h"
#include "known_store.h"

struct told {
	struct job_outcome outcome;
	unsigned int times;
};

static void tell(void *submission, struct job_outcome outcome)
{
	struct told *told = submission;

	*told = (struct told){ outcome, told->times + 1 };
}

static void submit(struct job_joiner *joiner, uint64_t time_ns, uint64_t fence, struct told *told)
{
	struct driver_event event = { .time_ns = time_ns, .fence = fence };

	assert_true(job_joiner_submit(joiner, &event, false, told));
}

#define ADD(joiner, ...) job_joiner_add(joiner, &(struct driver_event){ __VA_ARGS__ })

static void assert_ran(struct told told, uint64_t start_ns, uint64_t end_ns)
{
	assert_int_equal(told.times, 1);
	assert_int_equal(told.outcome.fate, JOB_TIMED);
	assert_int_equal(told.outcome.start_ns, start_ns);
	assert_int_equal(told.outcome.end_ns, end_ns);
}

static void a_job_starts_when_the_one_before_it_on_its_ring_ends(G_GNUC_UNUSED void **state)
{
	struct job_joiner *joiner = job_joiner_new(tell, false);
	struct told behind = { 0 }, beside = { 0 };

	ADD(joiner, 5, 1, .ring = 7, .kind = DRIVER_RUN, .jobs_on_ring = 1);
	submit(joiner, 10, 2, &behind);
	submit(joiner, 11, 3, &beside);
	ADD(joiner, 12, 2, .ring = 7, .kind = DRIVER_RUN, .jobs_on_ring = 2);
	ADD(joiner, 13, 3, .ring = 8, .kind = DRIVER_RUN, .jobs_on_ring = 1);
	ADD(joiner, 50, 1, .kind = DRIVER_DONE);
	ADD(joiner, 60, 3, .kind = DRIVER_DONE);
	ADD(joiner, 80, 2, .kind = DRIVER_DONE);
	job_joiner_free(joiner);
	assert_ran(behind, 50, 80);
	assert_ran(beside, 13, 60);
}

static void no_time_is_given_after_an_unseen_job_or_a_lost_event(G_GNUC_UNUSED void **state)
{
	struct job_joiner *joiner = job_joiner_new(tell, true);
	struct told first = { 0 }, second = { 0 }, third = { 0 }, fourth = { 0 };

	submit(joiner, 10, 1, &first);
	ADD(joiner, 11, 1, .kind = DRIVER_RUN, .jobs_on_ring = 2);
	submit(joiner, 12, 2, &second);
	ADD(joiner, 13, 2, .kind = DRIVER_RUN, .jobs_on_ring = 2);
	ADD(joiner, 20, 1, .kind = DRIVER_DONE);
	ADD(joiner, 30, 2, .kind = DRIVER_DONE);
	submit(joiner, 40, 3, &third);
	ADD(joiner, 41, 3, .kind = DRIVER_RUN, .jobs_on_ring = 1);
	ADD(joiner, 50, 3, .kind = DRIVER_DONE, .lost_events = 1);
	assert_true(job_joiner_submit(joiner, &(struct driver_event){ 60, 5, .lost_events = 1 },
				      false, &fourth));
	ADD(joiner, 61, 5, .kind = DRIVER_RUN, .jobs_on_ring = 2, .lost_events = 1);
	ADD(joiner, 90, 4, .kind = DRIVER_DONE, .lost_events = 1);
	ADD(joiner, 95, 5, .kind = DRIVER_DONE, .lost_events = 1);
	job_joiner_free(joiner);
	assert_int_equal(fourth.outcome.fate, JOB_IN_DOUBT);
	assert_int_equal(first.outcome.fate, JOB_IN_DOUBT);
	assert_ran(second, 20, 30);
	assert_int_equal(third.outcome.fate, JOB_IN_DOUBT);
}

static void fences_that_never_complete_are_given_up_and_counted(G_GNUC_UNUSED void **state)
{
	struct job_joiner *joiner = job_joiner_new(tell, false);
	struct told all = { 0 };

	for (uint64_t fence = 0; fence < JOINER_JOBS_MAX + 100; fence++) {
		submit(joiner, fence, fence, &all);
		ADD(joiner, fence, fence, .ring = fence, .kind = DRIVER_RUN);
	}
	assert_int_equal(all.times, 100);
	job_joiner_free(joiner);
	assert_int_equal(all.times, JOINER_JOBS_MAX + 100);
	assert_int_equal(all.outcome.fate, JOB_UNFINISHED);
}

static void in_any_order_each_submission_ends_once(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	long rounds = fuzz_rounds(50000);
	g_autofree struct told *told = g_new0(struct told, rounds);
	struct job_joiner *joiner = job_joiner_new(tell, true);

	job_joiner_set_armed(joiner, rounds / 2);
	for (long i = 0; i < rounds; i++) {
		struct driver_event event = {
			.time_ns = i,
			.fence = g_rand_int_range(random, 0, 12),
			.ring = g_rand_int_range(random, 0, 3),
			.thread = g_rand_int_range(random, 0, 3),
			.lost_events = i / 1000,
			.kind = g_rand_int_range(random, 0, DRIVER_XE_LONG_RUNNING + 1),
		};
		bool is_submission =
			event.kind == DRIVER_SUBMITTED || event.kind == DRIVER_I915_SUBMITTED;

		if (!is_submission)
			job_joiner_add(joiner, &event);
		if (!is_submission || !job_joiner_submit(joiner, &event, i % 5 == 0, &told[i]))
			told[i] = (struct told){ { .fate = JOB_DRIVERS_OWN }, 1 };
	}
	job_joiner_free(joiner);
	for (long i = 0; i < rounds; i++) {
		assert_int_equal(told[i].times, 1);
		if (told[i].outcome.fate == JOB_TIMED)
			assert_in_range(told[i].outcome.start_ns, i, told[i].outcome.end_ns);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_job_starts_when_the_one_before_it_on_its_ring_ends),
		cmocka_unit_test(no_time_is_given_after_an_unseen_job_or_a_lost_event),
		cmocka_unit_test(fences_that_never_complete_are_given_up_and_counted),
		cmocka_unit_test(in_any_order_each_submission_ends_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
