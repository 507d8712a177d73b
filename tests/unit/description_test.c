#include "process/description.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define STAT(name, state, flags, threads)                                                   \
	"812 (" name ") " state " 77 812 812 0 -1 " flags " 90 0 0 0 3 1 0 0 20 0 " threads \
	" 0 4242 5 6 7\n"
#define SLURM_2 "0::/system.slice/slurmstepd.scope/job_8812/step_0/user/task_3\n"
#define SLUID_STEP "/system.slice/n1_slurmstepd.scope/s5K1KKYAYG5D00/step_extern"

static void a_name_cannot_pass_for_other_fields(G_GNUC_UNUSED void **state)
{
	struct process_state read;

	assert_true(process_state_parse(STAT("a) Z 1 (\n", "S", "4194560", "1"), &read));
	assert_string_equal(read.name, "a) Z 1 (\n");
	assert_int_equal(read.parent, 77);
	assert_int_equal(read.start_ticks, 4242);
	assert_false(read.has_ended || read.has_lost_leader || read.is_kernel_thread);
}

static void zombies_and_kernel_threads_are_told(G_GNUC_UNUSED void **state)
{
	struct process_state read;

	assert_true(process_state_parse(STAT("app", "Z", "0", "1"), &read) && read.has_ended);
	assert_true(process_state_parse(STAT("app", "Z", "0", "2"), &read) && !read.has_ended &&
		    read.has_lost_leader);
	assert_true(process_state_parse(STAT("kworker/0:1", "I", "69238880", "1"), &read) &&
		    read.is_kernel_thread);
}

static void this_process_is_described_truly(G_GNUC_UNUSED void **state)
{
	struct process_state read;
	struct identity owner;
	struct exec exec;

	assert_true(process_state_read(getpid(), &read));
	assert_int_equal(description_read(getpid(), &read, &exec), 0);
	assert_true(g_str_has_suffix(exec.path, "description_test"));
	assert_int_equal(exec.parent_pid, getppid());
	assert_int_equal(exec.uid, getuid());
	assert_null(g_environ_getenv(exec.environment, "PATH"));
	assert_in_range(now_ns() - process_state_start_ns(&read), 1, 3600 * NS_PER_S);
	description_release(&exec);
	assert_true(description_read_owner(getpid(), &owner));
	assert_int_equal(owner.gid, getgid());
	assert_int_equal(owner.group_count, getgroups(0, NULL));
	identity_release(&owner);
}

static void only_slurms_cgroups_name_a_job(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ SLURM_2, "8812" },
		{ "0::/hpc.slice/n1_slurmstepd.scope/job_7\n", "7" },
		{ "5:cpu:/\n4:freezer:/slurm/uid_1000/job_31/step_batch\n0::/\n", "31" },
		{ "3:cpuset:/slurm_n2/uid_0/job_5/step_extern\n", "5" },
		{ "0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0\n", NULL },
		{ "0::/system.slice/slurmstepd.scope/job_7x\n", NULL },
		{ "0::/user.slice/job_12\n", NULL },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *job = description_parse_job(cases[i][0]);

		assert_int_equal(g_strcmp0(job, cases[i][1]), 0);
	}
}

static void only_a_users_part_of_a_step_is_looked_up_by_sluid(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "1:cpu:/\n0::" SLUID_STEP "/user/task_special\n", SLUID_STEP },
		{ "0::" SLUID_STEP "/slurm\n", NULL },
		{ "0::/system.slice/slurmstepd.scope/system\n", NULL },
		{ SLURM_2, NULL },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *step = description_parse_sluid_step(cases[i][0]);

		assert_int_equal(g_strcmp0(step, cases[i][1]), 0);
	}
}

static void damaged_files_give_nothing_that_they_lack(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(10000); round++) {
		g_autofree char *stat = damaged_text(random, STAT("app", "R", "0", "1"));
		g_autofree char *cgroups = damaged_text(random, SLURM_2);
		g_autofree char *job = description_parse_job(cgroups);
		g_autofree char *newer = damaged_text(random, "0::" SLUID_STEP "/user/task_0\n");
		g_autofree char *step = description_parse_sluid_step(newer);
		struct process_state read;

		if (step)
			assert_true(*step == '/' && strstr(newer, step) && !strchr(step, '\n'));
		if (process_state_parse(stat, &read))
			assert_true(read.parent >= 0 && strstr(stat, read.name));
		if (job)
			assert_true(*job && !job[strspn(job, "0123456789")] &&
				    strstr(cgroups, job));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_cannot_pass_for_other_fields),
		cmocka_unit_test(zombies_and_kernel_threads_are_told),
		cmocka_unit_test(this_process_is_described_truly),
		cmocka_unit_test(only_slurms_cgroups_name_a_job),
		cmocka_unit_test(only_a_users_part_of_a_step_is_looked_up_by_sluid),
		cmocka_unit_test(damaged_files_give_nothing_that_they_lack),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
