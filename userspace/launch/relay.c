#include "launch/relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"

/* A batch system signals a job's processes one after the other. */
#define WITNESS_PATIENCE_NS (50 * NS_PER_MS)
#define WITNESS_TIMEOUT_MS 2000

static bool take_signal(int number, long patience_ns)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	return TEMP_FAILURE_RETRY(sigtimedwait(&only, NULL, &(struct timespec){ 0, patience_ns })) >
	       0;
}

static __attribute__((noreturn)) void be_witness(int socket)
{
	int number;

	prctl(PR_SET_NAME, "rf-witness");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	descriptors_keep_only(&socket, 1);
	while (TEMP_FAILURE_RETRY(recv(socket, &number, sizeof(number), 0)) > 0) {
		bool got_it = take_signal(number, WITNESS_PATIENCE_NS);

		send(socket, &got_it, sizeof(got_it), MSG_NOSIGNAL);
	}
	_exit(0);
}

int relay_open(struct relay *relay, pid_t job, struct error *err)
{
	sigset_t all;
	int ends[2];

	sigfillset(&all);
	*relay = (struct relay){ .signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK),
				 .job = job,
				 .witness_socket = -1 };
	if (relay->signals < 0)
		return fail(err, -errno,
			    "cannot pass on signals: %s; raise the limit on open files",
			    strerror(errno));
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return 0;
	relay->witness = fork();
	if (!relay->witness)
		be_witness(ends[1]);
	close(ends[1]);
	relay->witness_socket = ends[0];
	return 0;
}

static void dismiss_witness(struct relay *relay)
{
	close_fd(&relay->witness_socket);
	if (relay->witness > 0) {
		kill(relay->witness, SIGKILL);
		waitpid(relay->witness, NULL, 0);
	}
	relay->witness = 0;
}

/* Without a witness, twice is better than never. */
static bool witness_got(struct relay *relay, int number)
{
	struct pollfd answer = { relay->witness_socket, POLLIN, 0 };
	bool got_it;

	if (send(answer.fd, &number, sizeof(number), MSG_NOSIGNAL) > 0 &&
	    poll(&answer, 1, WITNESS_TIMEOUT_MS) > 0 &&
	    recv(answer.fd, &got_it, sizeof(got_it), 0) > 0)
		return got_it;
	dismiss_witness(relay);
	return false;
}

static void pass_on(struct relay *relay, const struct signalfd_siginfo *signal)
{
	int number = signal->ssi_signo;

	if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
		relay->stop_signal = number;
	if (number == SIGCONT)
		relay->stop_signal = 0;
	if (witness_got(relay, number) && getpgid(relay->job) == getpgrp()) {
		/* A second one may have merged with the first in the witness. */
		if (number < SIGRTMIN && take_signal(number, 0))
			witness_got(relay, number);
	} else if (signal->ssi_code == SI_QUEUE) {
		sigqueue(relay->job, number,
			 (union sigval){ .sival_ptr = (void *)signal->ssi_ptr });
	} else {
		kill(relay->job, number);
	}
}

static bool is_for_record(const struct signalfd_siginfo *signal)
{
	bool is_from_kernel = signal->ssi_code > 0;

	return is_from_kernel ? signal->ssi_signo == SIGCHLD : (pid_t)signal->ssi_pid == getpid();
}

/* The shell waits for record, so record must stop for the prompt to come back. */
static void stop_with_job(struct relay *relay)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, relay->stop_signal);
	raise(relay->stop_signal);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
	relay->stop_signal = 0;
}

static bool next_signal(const struct relay *relay, struct signalfd_siginfo *signal)
{
	return read(relay->signals, signal, sizeof(*signal)) == sizeof(*signal);
}

bool relay_run(struct relay *relay, int *wait_status)
{
	struct signalfd_siginfo signal;

	while (next_signal(relay, &signal))
		if (!is_for_record(&signal))
			pass_on(relay, &signal);
	while (waitpid(relay->job, wait_status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
		relay->job_is_stopped = WIFSTOPPED(*wait_status);
		if (WIFEXITED(*wait_status) || WIFSIGNALED(*wait_status)) {
			dismiss_witness(relay);
			relay_was_interrupted(relay); /* those were meant for the command */
			return true;
		}
	}
	if (relay->job_is_stopped && relay->stop_signal)
		stop_with_job(relay);
	return false;
}

bool relay_was_interrupted(struct relay *relay)
{
	struct signalfd_siginfo signal;
	bool was = false;

	while (next_signal(relay, &signal))
		was |= signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM ||
		       signal.ssi_signo == SIGQUIT;
	return was;
}
