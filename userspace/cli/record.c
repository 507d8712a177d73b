/* record.c - run a command as if record were not there, or attach to a job, under a collector. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "cli/commands.h"
#include "cli/record_options.h"
#include "launch/environment.h"
#include "launch/job.h"
#include "launch/link.h"
#include "launch/relay.h"
#include "store/paths.h"

static int open_link(struct link *link, const struct record_options *options,
		     const struct identity *user, struct error *err)
{
	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *address = g_strconcat(AGENT_ADDRESS_PREFIX, unique, NULL);
	g_autofree char *suffix = g_strdup_printf("%04x", g_random_int_range(0, 0x10000));
	g_autofree char *run = store_run_id(real_now_ns(), suffix);
	struct collector_options collector = {
		.directory = options->directory,
		.run = run,
		.command = options->description,
		.agent_address = options->has_agent ? address : NULL,
		.way = options->way,
		.user = user,
		.only_uid = options->scope.is_own ? user->uid : 0,
		.scope = &options->scope,
		.place = options->place,
		.nodes = options->place ? options->place->nodes : NULL,
		.ranks = options->ranks,
		.duration_ns = options->duration_ns,
		.frequency_hz = options->frequency_hz,
		.has_memory = options->has_memory,
		.has_lines = true,
		.has_probes = true,
		.heap_interval = options->heap_interval,
	};

	return link_open(link, &collector, err);
}

static int start_collector(struct link *link, const struct record_options *options,
			   struct job_plan *plan, struct error *err)
{
	int code = open_link(link, options, plan->user, err);
	const char *address = link->agent_address;

	if (code || !address)
		return code;
	/* What is wrong with the installation is told by the wrapper that started the collector. */
	if (options->has_agent &&
	    environment_add_agent(&plan->environment, address, plan->user, err) && link->pid)
		complain("%s", err->text);
	if (link->way == WAY_TIMER)
		code = environment_add_timer(&plan->environment, address, link->frequency_hz,
					     plan->user, err);
	if (!code && options->heap_interval &&
	    environment_add_heap_agent(&plan->environment, address, options->heap_interval,
				       plan->user, err) &&
	    link->pid)
		complain("%s", err->text);
	if (code && !link->pid)
		*err->text = '\0';
	if (code)
		link_abandon(link);
	return code;
}

/* Says what went wrong. Returns true if the command is to run all the same. */
static bool can_go_on(const struct record_options *options, const struct error *err)
{
	/* Other nodes' ranks may be running by now, and would wait for this one. */
	if (options->place && *err->text)
		complain("%s; ranks on %s run unprofiled", err->text, g_get_host_name());
	else if (!options->place)
		complain("%s; %s", err->text,
			 options->is_best_effort
				 ? "the command runs unprofiled"
				 : "or run the command unprofiled with --best-effort");
	return options->is_best_effort || options->place;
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
	int kept[] = { STDERR_FILENO, link->socket, link->floor, relay->signals,
		       relay->witness_socket };
	int wait_status;

	/* Whoever reads or feeds the command's streams must see them close when it closes them. */
	descriptors_keep_only(kept, G_N_ELEMENTS(kept));
	while (!relay_run(relay, &wait_status)) {
		struct pollfd fds[] = { { link->socket, POLLIN, 0 },
					{ relay->signals, POLLIN, 0 } };

		if (poll(fds, G_N_ELEMENTS(fds), -1) > 0 && fds[0].revents)
			link_listen(link);
	}
	link_finish(link, relay->signals, wait_status);
	return job_end_alike(wait_status);
}

static int launch(const struct record_options *options, const struct identity *user,
		  char **environment)
{
	struct job_plan plan = { .arguments = options->command,
				 .environment = g_strdupv(environment),
				 .user = user };
	struct link link;
	struct relay relay;
	struct job job;
	int status = start_job(&job, &link, &relay, options, &plan);

	g_strfreev(plan.environment);
	return status ? status : watch_job(&link, &relay);
}

static int listen_for_stop(struct error *err)
{
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGQUIT);
	sigprocmask(SIG_BLOCK, &stops, NULL);

	int signals = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);

	return signals >= 0 ? signals
			    : fail(err, -errno,
				   "cannot wait for signals: %s; raise the limit on open files",
				   strerror(errno));
}

static int attach(struct record_options *options, const struct identity *user)
{
	cleanup(close_fd) int signals = -1;
	struct link link;
	struct error err;

	signal(SIGCHLD, SIG_DFL);
	if (scope_check(&options->scope, &err) || (signals = listen_for_stop(&err)) < 0 ||
	    open_link(&link, options, user, &err)) {
		if (*err.text)
			complain("%s", err.text);
		return EXIT_CANNOT_START;
	}
	while (link.socket >= 0 && !link.has_stopped && !signals_ask_to_stop(signals)) {
		struct pollfd fds[] = { { link.socket, POLLIN, 0 }, { signals, POLLIN, 0 } };

		if (poll(fds, G_N_ELEMENTS(fds), -1) > 0 && fds[0].revents)
			link_listen(&link);
	}
	link_finish(&link, signals, 0);
	return link.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int record(struct record_options *options, char **environment)
{
	struct identity user;
	struct error err;

	descriptors_reserve_standard();
	if (identity_of_caller(&user, &err)) {
		complain("%s", err.text);
		return EXIT_CANNOT_START;
	}

	g_auto(GStrv) own = environment ? NULL : environment_of_caller(&user);

	record_options_place(options, environment ?: own);

	int status = *options->command ? launch(options, &user, environment ?: own)
				       : attach(options, &user);

	identity_release(&user);
	return status;
}

int record_for(int argc, char **argv, char **environment)
{
	struct record_options options;
	int status = record_options_parse(&options, argc, argv);

	if (status == OPTIONS_ARE_GOOD)
		status = record(&options, environment);
	record_options_release(&options);
	return status;
}

int record_command(int argc, char **argv)
{
	return record_for(argc, argv, NULL);
}
