/* daemon.c - record the node without end. */
#include "daemon/daemon.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/descriptors.h"
#include "cli/commands.h"
#include "cli/options.h"

static const char help[] =
	"Usage: rankflame daemon [--config FILE] [--cgroup PATH] [-o DIR]\n\n"
	"Records the node without end, and answers each user's 'rankflame report --job ID' and\n"
	"'rankflame top'. It stays in the foreground. SIGHUP reloads the settings; SIGTERM ends "
	"it.\n\n"
	"  --config FILE      the settings (" CONFIG_DEFAULT_PATH ", if it is there)\n"
	"  --cgroup PATH      only this cgroup, and those below it\n"
	"  -o, --output DIR   keep the history here instead of in the settings' directory\n"
	"  -h, --help         show this help\n";

int daemon_command(int argc, char **argv)
{
	struct daemon_options chosen = { 0 };
	const struct own_option options[] = { { "config", &chosen.config },
					      { "cgroup", &chosen.cgroup },
					      { "output", &chosen.directory },
					      { 0 } };
	char **rest;
	int status =
		options_parse(argc, argv, (const struct own_option *[]){ options, NULL }, &rest);

	if (status == OPTIONS_ASK_FOR_HELP)
		return fputs(help, stdout) < 0;
	if (status != OPTIONS_CONTINUE)
		return status;
	if (*rest) {
		complain("daemon takes no '%s': name its settings with --config, and its directory "
			 "with -o",
			 *rest);
		return EXIT_USAGE;
	}
	descriptors_reserve_standard();
	return daemon_run(&chosen);
}
