/* main.c - choose the command. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "binary/worker.h"
#include "cli/commands.h"
#include "device/monitor.h"
#include "doctor/trial_child.h"

static const struct command {
	const char *name, *purpose;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "record", "profile a command, a running job or the node, rank by rank", record_command },
	{ "report", "print the summary or a table of a recording", report_command },
	{ "export", "write a recording as a flame graph, as folded stacks or for pprof",
	  export_command },
	{ "merge", "put the stores of many nodes into one file", merge_command },
	{ "top", "watch the jobs and ranks of this node", top_command },
	{ "daemon", "record the node without end, and keep each job's history", daemon_command },
	{ "doctor", "say what works on this node, and how to mend the rest", doctor_command },
};

static void print_help(FILE *out)
{
	fputs("Usage: rankflame COMMAND [options]\n\n"
	      "Shows where each rank of an MPI job spends its time, on the CPU and the GPU.\n\n",
	      out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].purpose);
	fputs("\nStart with:  sudo rankflame record -o out -- mpirun -n 4 ./app\n"
	      "For options: rankflame COMMAND --help\n",
	      out);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}

	const char *name = argv[1];

	if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
		print_help(stdout);
		return 0;
	}
	if (!strcmp(name, "--version")) {
		puts("rankflame " RANKFLAME_VERSION);
		return 0;
	}
	if (!strcmp(name, WORKER_COMMAND))
		return worker_main();
	if (!strcmp(name, MONITOR_COMMAND))
		return monitor_main();
	if (!strcmp(name, TRIAL_COMMAND))
		return trial_child_main(argc - 1, argv + 1);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (!strcmp(name, commands[i].name))
			return commands[i].run(argc - 1, argv + 1);
	complain("there is no command '%s': 'rankflame --help' lists them", name);
	return EXIT_USAGE;
}
