/* echo_signals - print the number of each signal that arrives, until the input ends. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

int main(void)
{
	struct signalfd_siginfo signal;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setlinebuf(stdout);

	struct pollfd sources[] = { { .fd = signalfd(-1, &all, 0), .events = POLLIN },
				    { .fd = STDIN_FILENO, .events = POLLIN } };

	puts("ready");
	while (poll(sources, 2, -1) > 0 && sources[0].revents &&
	       read(sources[0].fd, &signal, sizeof(signal)) > 0)
		printf("%u\n", signal.ssi_signo);
	return 0;
}
