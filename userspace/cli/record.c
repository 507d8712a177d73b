/* record.c - run a command under a collector, and otherwise as if record were not there. */
#include <getopt.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "cli/commands.h"
#include "launch/environment.h"
#include "launch/job.h"
#include "launch/link.h"

#define DEFAULT_FREQUENCY_HZ 199
#define MAX_FREQUENCY_HZ 10000
#define OPTIONS_ARE_GOOD (-1)

struct record_options {
	const char *directory;
	unsigned int frequency_hz;
	bool has_agent, is_best_effort;
	char **command;
};

static void print_help(void)
{
	printf("Usage: rankflame record [options] -- COMMAND...\n\n"
	       "Runs COMMAND, profiles it and all that it starts, and prints a summary on "
	       "standard\n"
	       "error. Needs root, or CAP_BPF and CAP_PERFMON. Under sudo, COMMAND runs as you.\n\n"
	       "  -o, --output DIR     where to leave the profile (rankflame-PID)\n"
	       "  -F, --frequency HZ   samples a second on each CPU, 1 to %d (%d)\n"
	       "  --no-agent           leave the environment untouched; GPU work is then unseen\n"
	       "  --best-effort        if profiling cannot start, run COMMAND all the same\n\n"
	       "Exits as COMMAND does; with 125 if profiling cannot start, 126 if COMMAND cannot\n"
	       "be run, and 127 if it is not found.\n\n"
	       "Example: sudo rankflame record -o out -- mpirun -n 4 ./app\n",
	       MAX_FREQUENCY_HZ, DEFAULT_FREQUENCY_HZ);
}

static bool parse_frequency(const char *text, unsigned int *frequency_hz)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, 1, MAX_FREQUENCY_HZ, &value, NULL)) {
		complain("'%s' is no sampling rate: give -F a whole number from 1 to %d", text,
			 MAX_FREQUENCY_HZ);
		return false;
	}
	*frequency_hz = value;
	return true;
}

static bool take_option(struct record_options *options, int letter, const char *word)
{
	switch (letter) {
	case 'o':
		options->directory = optarg;
		if (!*optarg)
			complain("the name after -o is empty: give a directory");
		return *optarg;
	case 'F':
		return parse_frequency(optarg, &options->frequency_hz);
	case 'A':
		options->has_agent = false;
		return true;
	case 'B':
		options->is_best_effort = true;
		return true;
	case ':':
		complain("'%s' needs a value: see 'rankflame record --help'", word);
		return false;
	default:
		complain("record has no option '%s': see 'rankflame record --help'", word);
		return false;
	}
}

/* Returns OPTIONS_ARE_GOOD, or the status to exit with. */
static int parse_options(struct record_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "frequency", required_argument, NULL, 'F' },
		{ "no-agent", no_argument, NULL, 'A' },
		{ "best-effort", no_argument, NULL, 'B' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (;;) {
		const char *word = argv[optind];
		int letter = getopt_long(argc, argv, "+:o:F:h", known, NULL);

		if (letter == -1)
			break;
		if (letter == 'h') {
			print_help();
			return 0;
		}
		if (!take_option(options, letter, word))
			return EXIT_CANNOT_START;
	}
	options->command = argv + optind;
	if (*options->command)
		return OPTIONS_ARE_GOOD;
	complain("no command to run: give one, as in 'rankflame record -- mpirun -n 4 ./app'");
	return EXIT_CANNOT_START;
}

/* Sorts by time, so that readers can find the latest. */
static char *new_run_id(void)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%S");

	return g_strdup_printf("%s%03dZ-%04x", time, g_date_time_get_microsecond(now) / 1000,
			       g_random_int_range(0, 0x10000));
}

static int start_collector(struct link *link, const struct record_options *options,
			   struct job_plan *plan, struct error *err)
{
	g_autofree char *run = new_run_id();
	g_autofree char *command = g_strjoinv(" ", options->command);
	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *address = g_strconcat("rankflame-", unique, NULL);
	struct collector_options collector = {
		.directory = options->directory,
		.run = run,
		.command = command,
		.agent_address = options->has_agent ? address : NULL,
		.user = plan->user,
		.frequency_hz = options->frequency_hz,
	};
	int code = link_open(link, &collector, err);

	if (!code && options->has_agent &&
	    environment_add_agent(&plan->environment, address, plan->user, err))
		complain("%s", err->text);
	return code;
}

/* Says what went wrong. Returns true if the command is to run all the same. */
static bool can_go_on(const struct record_options *options, const struct error *err)
{
	complain("%s; %s", err->text,
		 options->is_best_effort ? "the command runs unprofiled"
					 : "or run the command unprofiled with --best-effort");
	return options->is_best_effort;
}

/* Returns 0 once the command runs, or else the status to exit with. */
static int start_job(struct job *job, struct link *link, struct relay *relay,
		     const struct record_options *options, struct job_plan *plan)
{
	struct error err;
	sigset_t all;

	plan->signals.ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	if (start_collector(link, options, plan, &err) && !can_go_on(options, &err))
		return EXIT_CANNOT_START;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &plan->signals.mask);

	int status = job_prepare(job, plan, &err) ? EXIT_CANNOT_START : 0;

	if (!status && relay_open(relay, job->pid, *plan->arguments, &err)) {
		job_cancel(job);
		status = EXIT_CANNOT_START;
	}
	if (!status && link->socket >= 0 && link_invite(link, job->pid, &err) &&
	    !can_go_on(options, &err)) {
		job_cancel(job);
		return EXIT_CANNOT_START;
	}
	if (status || (status = job_release(job, &err))) {
		complain("%s", err.text);
		link_abandon(link);
	}
	return status;
}

static int watch_job(struct link *link, struct relay *relay)
{
	int kept[] = { STDERR_FILENO, link->socket, relay->signals, relay->witness_socket };
	int wait_status;

	/* Whoever reads or feeds the command's streams must see them close when it closes them. */
	descriptors_keep_only(kept, G_N_ELEMENTS(kept));
	while (!relay_run(relay, &wait_status)) {
		struct pollfd fds[] = { { link->socket, POLLIN, 0 },
					{ relay->signals, POLLIN, 0 } };

		if (poll(fds, G_N_ELEMENTS(fds), -1) > 0 && fds[0].revents)
			link_listen(link);
	}
	link_finish(link, relay, wait_status);
	return job_end_alike(wait_status);
}

int record_command(int argc, char **argv)
{
	g_autofree char *default_directory = g_strdup_printf("rankflame-%d", getpid());
	struct record_options options = { .directory = default_directory,
					  .frequency_hz = DEFAULT_FREQUENCY_HZ,
					  .has_agent = true };
	int status = parse_options(&options, argc, argv);
	struct identity user;
	struct error err;

	if (status != OPTIONS_ARE_GOOD)
		return status;
	descriptors_reserve_standard();
	if (identity_of_caller(&user, &err)) {
		complain("%s", err.text);
		return EXIT_CANNOT_START;
	}

	struct job_plan plan = { .arguments = options.command,
				 .environment = environment_of_caller(&user),
				 .user = &user };
	struct link link;
	struct relay relay;
	struct job job;

	status = start_job(&job, &link, &relay, &options, &plan);
	g_strfreev(plan.environment);
	identity_release(&user);
	return status ? status : watch_job(&link, &relay);
}
