/* short_threads COUNT SECONDS - run COUNT threads, one after another, that each spin that long. */
#include <pthread.h>

#include "spin.h"

FRAME void brief_work(double seconds)
{
	spin(seconds);
}

FRAME void *brief_thread(void *seconds)
{
	brief_work(*(double *)seconds);
	return NULL;
}

int main(int argc, char **argv)
{
	double seconds = number_argument(argc, argv, 2);

	for (int count = number_argument(argc, argv, 1); count > 0; count--) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, brief_thread, &seconds) ||
		    pthread_join(thread, NULL))
			return 1;
	}
	return 0;
}
