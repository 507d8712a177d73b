/* failing SECONDS abort|segfault|hang - all ranks spin, then rank 1 ends the job badly. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

FRAME void doomed_work(double seconds)
{
	spin(seconds);
}

int main(int argc, char **argv)
{
	int rank;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	doomed_work(number_argument(argc, argv, 1));
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 1) {
		puts("worked");
		fflush(stdout);
		if (strcmp(argv[2], "abort") == 0)
			MPI_Abort(MPI_COMM_WORLD, 7);
		if (strcmp(argv[2], "segfault") == 0)
			raise(SIGSEGV);
	}
	/* A launcher that is killed cannot end its ranks. */
	for (pid_t launcher = getppid(); getppid() == launcher;)
		usleep(10000);
	return 1;
}
