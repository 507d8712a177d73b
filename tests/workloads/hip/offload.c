/* openmp-offload - five OpenMP target regions of 4 teams of 256 threads, on 1 MiB of values. */
#define COUNT (1 << 18)

static float values[COUNT];

__attribute__((noinline)) void relax(void)
{
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(256) map(tofrom : values)
	for (int i = 0; i < COUNT; i++)
		values[i] += 1;
}

int main(void)
{
	for (int i = 0; i < 5; i++)
		relax();
	return 0;
}
