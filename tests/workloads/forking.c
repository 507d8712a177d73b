/* forking SECONDS COMMAND - an MPI rank that forks two spinning children and calls system(). */
#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

FRAME void child_work(double seconds)
{
	spin(seconds);
}

FRAME void fork_child(double seconds)
{
	if (fork() != 0)
		return;
	child_work(seconds);
	_exit(0);
}

int main(int argc, char **argv)
{
	double seconds = number_argument(argc, argv, 1);

	MPI_Init(NULL, NULL);
	fork_child(seconds);
	fork_child(seconds);
	wait(NULL);
	wait(NULL);

	int status = system(argv[2]);

	MPI_Finalize();
	return status != 0;
}
