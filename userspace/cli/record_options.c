#include "cli/record_options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "analyze/rank_list.h"
#include "base/duration.h"
#include "base/size.h"
#include "cli/options.h"
#include "launch/job.h"
#include "memory_events.h"

#define DEFAULT_FREQUENCY_HZ 199
#define MAX_FREQUENCY_HZ 10000
#define MAX_HEAP_INTERVAL (1U << 30)
#define SCOPE_OPTIONS "--pid, --job, --cgroup and --all"

static void print_help(void)
{
	printf("Usage: rankflame record [options] -- COMMAND...\n"
	       "       rankflame record [options] --pid PID[,PID...] | --job ID | --cgroup PATH | "
	       "--all\n\n"
	       "Runs COMMAND and profiles it, or attaches to what is running, and prints a summary "
	       "on\n"
	       "standard error. Put it inside the launcher to record a job on several nodes. It "
	       "needs\n"
	       "no privileges, but sees most with them. Under sudo, COMMAND runs as you.\n\n"
	       "  -p, --pid PID,...    attach to these processes and their descendants\n"
	       "  --job ID             attach to a batch job's processes on this node\n"
	       "  --cgroup PATH        attach to the processes in a control group\n"
	       "  --all                attach to every process of the node\n"
	       "  --wait               with --job, wait for its processes, and go on until "
	       "stopped\n"
	       "  --own                attach to none but your own processes, even under sudo\n"
	       "  --duration TIME      stop recording after 30s, 5m, 1h30m; the job runs on\n"
	       "  --ranks LIST         record only these ranks, as in 0,4-7\n"
	       "  -o, --output DIR     where to leave the profile (rankflame-PID, or "
	       "rankflame-JOB)\n"
	       "  -F, --frequency HZ   samples a second on each CPU, 1 to %d (%d)\n"
	       "  --sampler WAY        how to sample:\n"
	       "      auto             the first of these that is allowed (the default)\n"
	       "      bpf              eBPF, with root or capabilities\n"
	       "      daemon           eBPF, through the node's daemon\n"
	       "      perf             perf events that copy the stack\n"
	       "      timer            a timer inside COMMAND\n"
	       "  --heap               follow malloc, new and ALLOCATE, not only mappings\n"
	       "  --heap-interval SIZE with it, sample a block in so many bytes (512k); 1 takes "
	       "all\n"
	       "  --no-memory          record no memory\n"
	       "  --no-agent           leave COMMAND's environment untouched; its kernels are then "
	       "unseen\n"
	       "  --best-effort        if profiling cannot start, run COMMAND all the same\n\n"
	       "Exits as COMMAND does; with 125 if profiling cannot start, 126 if COMMAND cannot\n"
	       "be run, and 127 if it is not found. Attached, it ends with the job or at "
	       "Ctrl-C.\n\n"
	       "Examples: rankflame record -o out -- mpirun -n 4 ./app\n"
	       "          srun -N2 -n8 rankflame record -o out -- ./app\n"
	       "          sudo rankflame record -o out --job 8812 --duration 30s\n",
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

static bool parse_duration(const char *text, uint64_t *duration_ns)
{
	if (duration_parse(text, duration_ns))
		return true;
	complain("'%s' is no length of time: give --duration one like 30s, 500ms, 5m or 1h30m",
		 text);
	return false;
}

static bool parse_interval(const char *text, uint64_t *bytes)
{
	if (size_parse(text, bytes) && *bytes && *bytes <= MAX_HEAP_INTERVAL)
		return true;
	complain("'%s' is no interval: give --heap-interval a size from 1 to 1G, such as 64k",
		 text);
	return false;
}

static bool parse_ranks(const char *text, GArray **ranks)
{
	struct error err;

	g_clear_pointer(ranks, g_array_unref);
	if (!rank_list_parse(text, ranks, &err))
		return true;
	complain("%s", err.text);
	return false;
}

static bool parse_way(const char *text, enum way *way)
{
	for (*way = 0; *way <= WAY_BEST; ++*way)
		if (!strcmp(text, way_name(*way)))
			return true;
	complain("there is no sampler '%s': give --sampler auto, bpf, daemon, perf or timer", text);
	return false;
}

static bool take_scope(struct record_options *options, enum scope_kind kind, const char *option,
		       const char *value)
{
	struct scope *scope = &options->scope;
	g_autofree char *before = g_steal_pointer(&options->description);

	if (before && (kind != SCOPE_PIDS || scope->kind != SCOPE_PIDS)) {
		complain("%s cannot follow %s: give one of " SCOPE_OPTIONS, option, before);
		return false;
	}
	scope->kind = kind;
	options->description = before ? g_strconcat(before, ",", value, NULL)
				      : g_strjoin(" ", option, value, NULL);
	if (kind == SCOPE_PIDS)
		return parse_pids(value, scope->pids);
	if (kind == SCOPE_JOB)
		scope->job = value;
	if (kind == SCOPE_CGROUP)
		scope->cgroup = g_strdup(value);
	if (value && !*value)
		complain("the value after %s is empty: see 'rankflame record --help'", option);
	return !value || *value;
}

static bool take_option(struct record_options *options, int letter, const char *word)
{
	switch (letter) {
	case 'o':
		g_free(options->directory);
		options->directory = g_strdup(optarg);
		if (!*optarg)
			complain("the name after -o is empty: give a directory");
		return *optarg;
	case 'F':
		return parse_frequency(optarg, &options->frequency_hz);
	case 'D':
		return parse_duration(optarg, &options->duration_ns);
	case 'S':
		return parse_way(optarg, &options->way);
	case 'R':
		return parse_ranks(optarg, &options->ranks);
	case 'p':
		return take_scope(options, SCOPE_PIDS, "--pid", optarg);
	case 'J':
		return take_scope(options, SCOPE_JOB, "--job", optarg);
	case 'C':
		return take_scope(options, SCOPE_CGROUP, "--cgroup", optarg);
	case 'L':
		return take_scope(options, SCOPE_ALL, "--all", NULL);
	case 'W':
		options->scope.waits = true;
		return true;
	case 'O':
		options->scope.is_own = true;
		return true;
	case 'H':
		options->heap_interval = options->heap_interval ?: HEAP_DEFAULT_INTERVAL;
		return true;
	case 'I':
		return parse_interval(optarg, &options->heap_interval);
	case 'M':
		options->has_memory = false;
		return true;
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

static bool take_command(struct record_options *options, char **command)
{
	options->command = command;
	if (options->description && *command) {
		complain("'%s' follows %s: either attach, with commas between pids, or run a "
			 "command",
			 *command, options->description);
		return false;
	}
	if (!options->description && !*command) {
		complain("no command to run: give one, as in 'rankflame record -- mpirun -n 4 "
			 "./app', "
			 "or attach with one of " SCOPE_OPTIONS);
		return false;
	}
	if (options->scope.waits && options->scope.kind != SCOPE_JOB) {
		complain("--wait waits for a batch job: give --job too, or drop it");
		return false;
	}
	if (options->scope.is_own && *command) {
		complain("--own is for attaching: drop it, since the command runs as you");
		return false;
	}
	if (options->heap_interval && (!options->has_memory || (*command && !options->has_agent))) {
		complain("--heap cannot do without what %s leaves out: drop one of the two",
			 options->has_memory ? "--no-agent" : "--no-memory");
		return false;
	}
	if (*command)
		options->description = g_strjoinv(" ", command);
	else
		options->has_agent = false;
	return true;
}

int record_options_parse(struct record_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "frequency", required_argument, NULL, 'F' },
		{ "duration", required_argument, NULL, 'D' },
		{ "ranks", required_argument, NULL, 'R' },
		{ "pid", required_argument, NULL, 'p' },
		{ "job", required_argument, NULL, 'J' },
		{ "cgroup", required_argument, NULL, 'C' },
		{ "all", no_argument, NULL, 'L' },
		{ "wait", no_argument, NULL, 'W' },
		{ "own", no_argument, NULL, 'O' },
		{ "sampler", required_argument, NULL, 'S' },
		{ "heap", no_argument, NULL, 'H' },
		{ "heap-interval", required_argument, NULL, 'I' },
		{ "no-memory", no_argument, NULL, 'M' },
		{ "no-agent", no_argument, NULL, 'A' },
		{ "best-effort", no_argument, NULL, 'B' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	*options =
		(struct record_options){ .frequency_hz = DEFAULT_FREQUENCY_HZ,
					 .way = WAY_BEST,
					 .has_agent = true,
					 .has_memory = true,
					 .scope.pids = g_array_new(false, false, sizeof(pid_t)) };
	for (optind = 0;;) {
		const char *word = argv[MAX(optind, 1)];
		int letter = getopt_long(argc, argv, "+:o:F:p:h", known, NULL);

		if (letter == -1)
			return take_command(options, argv + optind) ? OPTIONS_ARE_GOOD
								    : EXIT_CANNOT_START;
		if (letter == 'h') {
			print_help();
			return 0;
		}
		if (!take_option(options, letter, word))
			return EXIT_CANNOT_START;
	}
}

void record_options_place(struct record_options *options, char **environment)
{
	/* Each rank would name other pids. */
	options->place = options->scope.kind == SCOPE_PIDS ? NULL : place_find(environment);
	if (!options->place && options->scope.waits)
		options->place = place_in_prolog(options->scope.job, environment);
	if (!options->directory)
		options->directory = options->place
					     ? g_strconcat("rankflame-", options->place->name, NULL)
					     : g_strdup_printf("rankflame-%d", getpid());
}

void record_options_release(struct record_options *options)
{
	place_free(options->place);
	g_free(options->directory);
	g_free(options->description);
	g_free(options->scope.cgroup);
	g_array_unref(options->scope.pids);
	g_clear_pointer(&options->ranks, g_array_unref);
}
