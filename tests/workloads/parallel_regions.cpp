/* parallel_regions SECONDS - two regions with work 3:1, in which thread 1 waits for thread 0. */
#include <omp.h>

#include "spin.h"

ALWAYS_INLINE void spin_unevenly(double seconds)
{
	spin(seconds * (omp_get_thread_num() == 0 ? 0.75 : 0.25));
}

FRAME void two_regions(double seconds)
{
#pragma omp parallel num_threads(2)
	spin_unevenly(3 * seconds);
#pragma omp parallel num_threads(2)
	spin_unevenly(seconds);
}

int main(int argc, char **argv)
{
	two_regions(number_argument(argc, argv, 1));
	return 0;
}
