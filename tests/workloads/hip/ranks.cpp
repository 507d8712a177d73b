/*
 * hip-ranks - a vector addition on every rank of an MPI job. Rank r adds (r + 1) * 25600 items,
 * (r + 1) * 10 times, on GPU r if there are that many.
 */
#include <mpi.h>

#include "check.h"
#include "kernels.h"

#define GROUP 256

FRAME void add_vectors(int rank)
{
	size_t items = (rank + 1) * 100 * GROUP, bytes = items * sizeof(float);
	float *host, *sum, *a, *b;

	CHECK(hipHostMalloc(&host, bytes, 0));
	CHECK(hipMalloc(&sum, bytes));
	CHECK(hipMalloc(&a, bytes));
	CHECK(hipMalloc(&b, bytes));
	CHECK(hipMemcpy(a, host, bytes, hipMemcpyHostToDevice));
	CHECK(hipMemcpy(b, host, bytes, hipMemcpyHostToDevice));
	for (int i = 0; i < (rank + 1) * 10; i++)
		vector_add<<<items / GROUP, GROUP>>>(sum, a, b);
	CHECK(hipMemcpy(host, sum, bytes, hipMemcpyDeviceToHost));
}

int main(int count, char **words)
{
	int rank, devices;

	MPI_Init(&count, &words);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	CHECK(hipGetDeviceCount(&devices));
	CHECK(hipSetDevice(rank % devices));
	add_vectors(rank);
	MPI_Barrier(MPI_COMM_WORLD);
	return MPI_Finalize();
}
