/* guarded_stack SECONDS THREADS - spin in threads whose stacks are full of a sanitizer's guards. */
#include <pthread.h>

#include "spin.h"

static double seconds;

FRAME void *guarded_work(void *unused)
{
	USE_STACK(100);
	spin(seconds);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	seconds = number_argument(argc, argv, 1);
	for (int i = 0; i < number_argument(argc, argv, 2); i++)
		if (pthread_create(&thread, NULL, guarded_work, NULL) || pthread_join(thread, NULL))
			return 1;
	return 0;
}
