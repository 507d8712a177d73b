/*
 * relay.h - pass signals on to the command, so that each arrives once.
 *
 * The command stays in record's process group, as the terminal needs, so a signal to the group has
 * reached it already. Nothing in a signal says whom else it was sent to. A witness tells: a third
 * process in the group, to which nobody has a reason to send anything.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct relay {
	int signals; /* readable when relay_run() has work */
	pid_t caller, job, witness;
	int witness_socket;
	int stop_signal; /* one that record got and has not obeyed yet */
	bool job_is_stopped;
};

/*
 * The caller has blocked every signal. It calls this before the command runs: a signal that the
 * witness was too late for would arrive twice. command is where the command begins in argv.
 */
int relay_open(struct relay *relay, pid_t job, const char *command, struct error *err);

/* Returns true, with the wait status, once the command has ended. */
bool relay_run(struct relay *relay, int *wait_status);

/* Empties a signalfd. True if the user has asked record itself to stop since the last call. */
bool signals_ask_to_stop(int signals);
