/* lost_leader SECONDS - the first thread exits, and a second one spins. */
#include <pthread.h>

#include "spin.h"

static pthread_t leader;
static double seconds;

FRAME void survivor_work(void)
{
	spin(seconds);
}

FRAME void *survive(void *unused)
{
	pthread_join(leader, NULL);
	wait_at_gate();
	survivor_work();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t survivor;

	seconds = number_argument(argc, argv, 1);
	leader = pthread_self();
	if (pthread_create(&survivor, NULL, survive, NULL))
		return 1;
	pthread_exit(NULL);
}
