#include "launch/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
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
#define WITNESS_NAME "rf-witness"

static bool take_signal(int number, long patience_ns)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	return TEMP_FAILURE_RETRY(sigtimedwait(&only, NULL, &(struct timespec){ 0, patience_ns })) >
	       0;
}

/* A pkill -f that finds record but not the command must not find the witness either. */
static void rename_as_witness(const char *command)
{
	size_t room = command - program_invocation_name;

	prctl(PR_SET_NAME, WITNESS_NAME);
	memset(program_invocation_name, 0, room);
	g_strlcpy(program_invocation_name, WITNESS_NAME, room);
}

static __attribute__((noreturn)) void be_witness(int socket, const char *command)
{
	int number;

	rename_as_witness(command);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	descriptors_keep_only(&socket, 1);
	while (TEMP_FAILURE_RETRY(recv(socket, &number, sizeof(number), 0)) > 0) {
		bool got_it = take_signal(number, WITNESS_PATIENCE_NS);

		send(socket, &got_it, sizeof(got_it), MSG_NOSIGNAL);
	}
	_exit(0);
}

int relay_open(struct relay *relay, pid_t job, const char *command, struct error *err)
{
	sigset_t all;
	int ends[2];

	sigfillset(&all);
	*relay = (struct relay){ .signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK),
				 .caller = getppid(),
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
		be_witness(ends[1], command);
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

static bool is_job_control_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static void send_alike(pid_t pid, const struct signalfd_siginfo *signal)
{
	if (signal->ssi_code == SI_QUEUE)
		sigqueue(pid, signal->ssi_signo,
			 (union sigval){ .sival_ptr = (void *)signal->ssi_ptr });
	else
		kill(pid, signal->ssi_signo);
}

/* The command sent it to its group or its parent. A caller outside our namespace has the id 0. */
static void pass_back(struct relay *relay, const struct signalfd_siginfo *signal)
{
	int number = signal->ssi_signo;

	if (!witness_got(relay, number)) {
		if (relay->caller && getppid() == relay->caller)
			send_alike(relay->caller, signal);
	} else if (is_job_control_stop(number)) {
		relay->stop_signal = number;
	}
}

static void pass_on(struct relay *relay, const struct signalfd_siginfo *signal)
{
	int number = signal->ssi_signo;

	if (is_job_control_stop(number))
		relay->stop_signal = number;
	if (number == SIGCONT)
		relay->stop_signal = 0;
	if (witness_got(relay, number) && getpgid(relay->job) == getpgrp()) {
		/* A second one may have merged with the first in the witness. */
		if (number < SIGRTMIN && take_signal(number, 0))
			witness_got(relay, number);
	} else {
		send_alike(relay->job, signal);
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

/* Elsewhere, whoever stopped the command alone may also continue it alone. */
static bool is_in_foreground(void)
{
	cleanup(close_fd) int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

static bool next_signal(int signals, struct signalfd_siginfo *signal)
{
	return read(signals, signal, sizeof(*signal)) == sizeof(*signal);
}

bool relay_run(struct relay *relay, int *wait_status)
{
	struct signalfd_siginfo signal;

	while (next_signal(relay->signals, &signal)) {
		if (is_for_record(&signal))
			continue;
		if (signal.ssi_code <= 0 && (pid_t)signal.ssi_pid == relay->job)
			pass_back(relay, &signal);
		else
			pass_on(relay, &signal);
	}
	while (waitpid(relay->job, wait_status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
		relay->job_is_stopped = WIFSTOPPED(*wait_status);
		if (relay->job_is_stopped && is_job_control_stop(WSTOPSIG(*wait_status)) &&
		    is_in_foreground())
			relay->stop_signal = WSTOPSIG(*wait_status);
		if (WIFEXITED(*wait_status) || WIFSIGNALED(*wait_status)) {
			dismiss_witness(relay);
			signals_ask_to_stop(relay->signals); /* those were meant for the command */
			return true;
		}
	}
	if (relay->job_is_stopped && relay->stop_signal)
		stop_with_job(relay);
	return false;
}

bool signals_ask_to_stop(int signals)
{
	struct signalfd_siginfo signal;
	bool was = false;

	while (next_signal(signals, &signal))
		was |= signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM ||
		       signal.ssi_signo == SIGQUIT;
	return was;
}
