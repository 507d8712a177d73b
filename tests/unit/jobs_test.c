/* Attached and node-wide runs: jobs and users stay apart in tables, summaries and files. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "known_store.h"
#include "output/results.h"

/* The columns from flags on. */
#define BALANCED ",,,,,,0.00,,"
#define UNJUDGED ",,,,,,,,"

#define NONE STORE_NONE
#define AT(seconds) (KNOWN_START_NS + (seconds)*NS_PER_S)
#define WAIT "main|libmpi.so!MPI_Allreduce"

/* The run began at noon. */
static void close_at_noon(struct known_store *store)
{
	known_close(store);
	known_alter("out/data/node1.1.db",
		    "UPDATE anchors SET real_ns = monotonic_ns - (SELECT start_ns FROM run) "
		    "+ strftime('%s', '2026-03-01 12:00:00') * 1000000000");
}

/* Unless the row says otherwise, it began ten minutes before the run and outlived it. */
static uint32_t process(struct known_store *store, struct process_row row)
{
	row.start_ns = row.start_ns ?: AT(-600);
	row.end_ns = row.end_ns ?: NONE;
	row.rank = row.world ? row.rank : NONE;
	return known_process(store, row);
}

/* Two ranks of which the second works for that long, while the first waits from 2 s on. */
static void add_pair(struct known_store *store, struct process_row row, double seconds)
{
	for (row.rank = 0; row.rank < 2; row.rank++) {
		uint32_t rank = process(store, row);

		known_cpu(store, rank, "main|force", row.rank ? seconds : 2);
		if (!row.rank && seconds > 2)
			known_cpu(store, rank, WAIT, seconds - 2);
	}
}

static void add_daemons(struct known_store *store, int count)
{
	known_cpu(store, process(store, (struct process_row){ .name = "sshd" }), "main|listen",
		  0.05);
	while (--count)
		process(store, (struct process_row){ .name = "daemon" });
}

static void write_two_jobs(void)
{
	struct known_store *store = known_attach("--all", 10);

	add_pair(store,
		 (struct process_row){ .name = "lmp",
				       .command = "/opt/lmp -in a",
				       .uid = KNOWN_ALICE,
				       .job = "9",
				       .world = "none" },
		 10);
	add_pair(store,
		 (struct process_row){ .name = "lmp",
				       .command = "lmp -in b",
				       .uid = KNOWN_BOB,
				       .job = "10",
				       .world = "none",
				       .start_ns = AT(1),
				       .end_ns = AT(3) + 250 * NS_PER_MS },
		 2);
	add_daemons(store, 300);
	close_at_noon(store);
}

static void jobs_have_their_users_true_times_and_states(G_GNUC_UNUSED void **state)
{
	write_two_jobs();
	assert_string_equal(
		CSV("jobs"),
		"job,user,command,start,end,ranks,nodes,state,kind,world,uid,processes,cpu_s,gpu_"
		"s,flags,cores,cores_used_pct,gpus,idle_gpus,imbalance_pct,memory_limit_bytes,"
		"memory_used_pct\n"
		"9,alice,/opt/lmp -in a,2026-03-01T11:50:00.000Z,,2,1,running,batch,none,1000,2,"
		"20.000000,,imbalance,,,,,40.00,,\n"
		"10,bob,lmp -in b,2026-03-01T12:00:01.000Z,2026-03-01T12:00:03.250Z,2,1,finished,"
		"batch,none,1001,2,4.000000," BALANCED "\n"
		",root,sshd,2026-03-01T11:50:00.000Z,,0,1,running,other,,0,300,0.050000," UNJUDGED
		"\n");
}

static void several_jobs_are_listed_and_never_compared(G_GNUC_UNUSED void **state)
{
	write_two_jobs();

	const char *summary = known_summary("");

	assert_says(summary,
		    "2 jobs of 2 users · 4 ranks on 1 node\n"
		    "Attached with --all for 10.0 s · 4,810 samples, 0 lost, 100% complete stacks\n"
		    "\n"
		    "  job  user   ranks     cpu     mpi  state     command\n"
		    "  9    alice      2  20.0 s  8.00 s  running   lmp -in a\n"
		    "  10   bob        2  4.00 s       -  finished  lmp -in b\n"
		    "  … and 300 more processes, with 50.0 ms of CPU time");
	assert_says(summary, "as in: rankflame report --job 9 DIR");
	assert_says(summary, "Job 9 of alice: Rank 1 (node1) kept rank 0 waiting about 8.00 s");
	assert_says(summary, "Job 10 of bob: The ranks are balanced");
	assert_says(summary, "12.0 s    2.00 s    10.0 s  force          app        9\n");
	assert_says(summary, "4.00 s    2.00 s    2.00 s  force          app        10\n");
	assert_omits(summary, "rank  host");
	assert_says(CSV("functions"), "\nforce,app,16.000000,16.000000,,,,,native\n");
	assert_says(
		CSV("functions"),
		"\nMPI_Allreduce,libmpi.so,8.000000,8.000000,0.000000,4.000000,8.000000,0,mpi\n");
	assert_string_equal(known_output("export --format folded --by job out"),
			    "job_9@alice;main;MPI_Allreduce 8000000\n"
			    "job_9@alice;main;force 12000000\n"
			    "job_10@bob;main;force 4000000\n"
			    "other@root;main;listen 50000\n");
}

static void a_user_or_a_job_is_selected_or_the_choices_are_listed(G_GNUC_UNUSED void **state)
{
	write_two_jobs();
	assert_says(known_summary("--user alice"),
		    "/opt/lmp -in a · job 9 of alice · 2 ranks on 1 node\nAttached with --all for "
		    "10.0 s · 4,000 samples");
	assert_says(known_summary("--job 9"), "sampled time).\n\n  rank  host");
	assert_omits(known_summary("--job 9"), "World");
	assert_string_equal(known_summary("--user 1001"), known_summary("--job 10"));
	assert_string_equal(known_output("export --format folded --user root out"),
			    "main;listen 50000\n");
	assert_says(known_output("report --table functions --format csv --user alice out"),
		    "\nforce,app,12.000000,12.000000,2.000000,6.000000,10.000000,1,native\n");
	assert_complaint("report --user carol out", 1,
			 "no user 'carol' in run 1: choose from alice, bob, root");
	assert_complaint("report --user 100 out", 1, "no user '100'");
	assert_complaint("report --user '' out", 1, "no user ''");
	assert_complaint("report --job 9 --user bob out", 1,
			 "no user 'bob' in run 1: choose from alice");
	assert_complaint("report --job 8 out", 1, "no job '8' in run 1: choose from 10, 9");
}

static void
equal_ranks_of_two_jobs_get_their_own_folders_and_daemons_none(G_GNUC_UNUSED void **state)
{
	FILE *summary = tmpfile();

	write_two_jobs();
	assert_int_equal(results_write("out", "1", summary, NULL), 0);
	fclose(summary);
	assert_says(known_read("out/ranks/none@alice@9/0001/flame.svg"), "job 9 of alice · rank 1");
	assert_says(known_read("out/ranks/none@bob@10/0001/flame.svg"), "job 10 of bob · rank 1");
	assert_says(known_read("out/flame.svg"), "job_10@bob");

	g_autoptr(GDir) ranks = g_dir_open("out/ranks", 0, NULL);
	int folders = 0;

	while (g_dir_read_name(ranks))
		folders++;
	assert_int_equal(folders, 2);
	assert_says(known_output("export --format folded --by rank --user bob out"),
		    "world_none@bob@10;rank_0;main;force 2000000");
}

static void add_launch(struct known_store *store, int64_t uid, const char *world, int64_t status)
{
	struct process_row row = { .name = "bash", .uid = uid };

	row.parent = process(store, row);
	row.name = "mpirun";
	row.is_launcher = true;
	row.end_ns = AT(5);
	row.exit_code = status;
	row.parent = process(store, row);
	row.exit_code = 0;
	row.name = "hydra_pmi_proxy";
	row.parent = process(store, row);
	row.is_launcher = false;
	row.name = "ssh";
	process(store, row);
	row.name = "app";
	row.world = world;
	add_pair(store, row, 2);
}

static void without_a_scheduler_each_launch_is_a_job(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--all", 10);

	add_launch(store, KNOWN_ALICE, "a b", 0);
	add_launch(store, KNOWN_ALICE, "c", 1);
	add_launch(store, KNOWN_BOB, "a b", 0);
	close_at_noon(store);
#define TIMES "2026-03-01T11:50:00.000Z,2026-03-01T12:00:05.000Z"
	assert_rows(
		CSV("jobs"),
		",alice,app," TIMES ",2,1,finished,launch,a b,1000,5,4.000000," BALANCED "\n"
		",alice,app," TIMES ",2,1,failed,launch,c,1000,5,4.000000," BALANCED "\n"
		",bob,app," TIMES ",2,1,finished,launch,a b,1001,5,4.000000," BALANCED "\n"
		",alice,bash,2026-03-01T11:50:00.000Z,,0,1,running,other,,1000,2,0.000000," UNJUDGED
		"\n"
		",bob,bash,2026-03-01T11:50:00.000Z,,0,1,running,other,,1001,1,0.000000," UNJUDGED
		"\n");
	assert_says(known_summary(""), "3 jobs of 2 users · 6 ranks on 1 node");
	assert_says(known_summary(""), "rankflame report --world 'a b' --user alice DIR");
	assert_says(known_summary(""), "World c of alice: The ranks are balanced");
	assert_says(known_summary("--world 'a b' --user alice"), "app · user alice · 2 ranks on");
}

static void a_launched_command_is_one_job_however_many_worlds_it_has(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	struct process_row row = { .name = "sh", .uid = 77, .start_ns = AT(0), .end_ns = AT(9) };

	row.parent = process(store, row);
	row.exit_code = 1; /* which the script forgave */
	add_pair(store, (row.name = row.world = "a", row), 2);
	add_pair(store, (row.name = row.world = "b", row), 2);
	close_at_noon(store);
	assert_rows(CSV("jobs"), ",77,mpirun "
				 "app,2026-03-01T12:00:00.000Z,2026-03-01T12:00:09.000Z,4,1,"
				 "finished,launch,,77,5,8.000000," BALANCED "\n");
}

static void what_a_job_runs_as_root_stays_its_users(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--job 9", 10);
	struct process_row row = { .name = "slurmstepd", .job = "9" };

	row.parent = process(store, row);
	row.name = "app";
	row.uid = KNOWN_ALICE;
	row.world = "9.0";
	row.parent = process(store, row);
	known_cpu(store, row.parent, "main", 3);
	row.name = "fusermount";
	row.uid = 0;
	known_cpu(store, process(store, row), "main", 1);
	/* Anyone can set the variable. */
	process(store, (struct process_row){ .name = "sh", .job = "9", .uid = KNOWN_BOB });
	close_at_noon(store);
	assert_rows(
		CSV("jobs"),
		"9,alice,app,2026-03-01T11:50:00.000Z,,1,1,running,batch,9.0,1000,3,4."
		"000000," UNJUDGED "\n"
		"9,bob,sh,2026-03-01T11:50:00.000Z,,0,1,running,batch,,1001,1,0.000000," UNJUDGED
		"\n");
	assert_says(known_summary(""), "rankflame report --job 9 --user alice DIR");
}

static void a_job_is_not_finished_because_the_selected_rank_is(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--job 9", 10);
	struct process_row row = { .name = "app", .job = "9", .world = "w", .rank = 1 };

	process(store, row);
	row.rank = 0;
	row.end_ns = AT(1);
	process(store, row);
	close_at_noon(store);
	assert_says(known_output("report --table jobs --format csv --ranks 0 out"),
		    "00.000Z,,1,1,running,");
	known_alter("out/data/node1.1.db", "INSERT INTO losses VALUES (0, 'process_events', 1)");
	assert_says(CSV("jobs"), "00.000Z,,2,1,unknown,");
	known_alter("out/data/node1.1.db",
		    "UPDATE processes SET end_ns = 1e12, exit_signal = 9; DELETE FROM anchors");
	assert_says(CSV("jobs"), "app,,,2,1,failed,");
}

static void a_user_is_the_same_on_a_node_that_could_not_name_it(G_GNUC_UNUSED void **state)
{
	static const char *const hosts[] = { "a", "b", "c" };

	for (int node = 0; node < 3; node++) {
		struct known_store *store = known_open("out", hosts[node], "1", 10);
		int64_t uid = node == 2 ? 501 : KNOWN_ALICE;

		if (node)
			store_put_user(store->writer, &(struct user_row){ uid, "alice" });
		process(store, (struct process_row){
				       .name = "app", .uid = uid, .world = "w", .rank = node });
		known_close(store);
	}
	assert_says(CSV("jobs"), ",3,3,running,launch,w,1000,3,");
	assert_says(known_output("report --table jobs --format csv --user alice out"),
		    ",3,3,running,launch,w,1000,3,");
}

static void one_job_among_idle_daemons_gets_the_whole_page(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--all", 10);

	add_daemons(store, 500);
	add_launch(store, KNOWN_ALICE, "w", 0);
	known_close(store);

	const char *summary = known_summary("");

	assert_says(summary,
		    "app · user alice · 2 ranks on 1 node\nAttached with --all for 10.0 s");
	assert_says(summary, "\nThe ranks are balanced");
	assert_omits(summary, "daemon");
	assert_true(strlen(summary) < 1000);
}

static void the_saving_is_of_the_part_of_the_jobs_life_that_was_recorded(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--all", 60);

	add_pair(store, (struct process_row){ .name = "app", .world = "w", .end_ns = AT(10) }, 10);
	known_close(store);
	assert_says(known_summary(""), "kept rank 0 waiting about 8.00 s in MPI_Allreduce");
	assert_says(known_summary(""), "would save up to 40% of its recorded time");
}

static void users_without_jobs_are_kept_apart_too(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--all", 10);

	add_daemons(store, 3);
	process(store, (struct process_row){ .name = "bash", .uid = KNOWN_BOB });
	known_cpu(store, process(store, (struct process_row){ .name = "python", .uid = KNOWN_BOB }),
		  "main", 9);
	known_cpu(store, process(store, (struct process_row){ .name = "R", .uid = 2002 }), "main",
		  4);
	known_close(store);

	const char *summary = known_summary("");

	assert_says(summary, "The processes of 2 users · 6 processes on 1 node");
	assert_says(summary, "  bob   9.00 s  running  python and 1 other process\n  2002  4.00 s  "
			     "running  R\n");
	assert_says(summary, "rankflame report --user bob DIR");
	assert_says(known_summary("--user 2002"), "R · user 2002 · 1 process on 1 node");
}

static void ranks_that_used_no_cpu_are_listed(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--pid 4711", 10);
	struct process_row row = { .name = "app", .world = "w" };

	for (row.rank = 0; row.rank < 40; row.rank++) {
		uint32_t rank = process(store, row);

		if (row.rank != 7 && row.rank < 30)
			known_cpu(store, rank, "main|force", 10);
	}
	known_close(store);
	assert_says(known_summary(""),
		    "Ranks 7,30-39 used no CPU time, or too little to be sampled.");
	assert_says(CSV("ranks"), "app,0.000000,0.000000,,,0,0,,1,,w,root,,,\n8,");
	assert_says(known_summary("--ranks 7,30"), "the selected processes slept or waited");
	assert_says(known_summary("--ranks 7,30"), "     7  node1  0 s\n    30  node1  0 s\n");

	known_alter("out/data/node1.1.db", "INSERT INTO losses VALUES (0, 'sample_ring_full', 9)");
	assert_omits(known_summary(""), "used no CPU time");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(jobs_have_their_users_true_times_and_states),
		known_test(several_jobs_are_listed_and_never_compared),
		known_test(a_user_or_a_job_is_selected_or_the_choices_are_listed),
		known_test(equal_ranks_of_two_jobs_get_their_own_folders_and_daemons_none),
		known_test(without_a_scheduler_each_launch_is_a_job),
		known_test(a_launched_command_is_one_job_however_many_worlds_it_has),
		known_test(what_a_job_runs_as_root_stays_its_users),
		known_test(a_job_is_not_finished_because_the_selected_rank_is),
		known_test(a_user_is_the_same_on_a_node_that_could_not_name_it),
		known_test(one_job_among_idle_daemons_gets_the_whole_page),
		known_test(the_saving_is_of_the_part_of_the_jobs_life_that_was_recorded),
		known_test(users_without_jobs_are_kept_apart_too),
		known_test(ranks_that_used_no_cpu_are_listed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
