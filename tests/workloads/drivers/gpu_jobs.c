/*
 * gpu_jobs DEVICE STEP... - submit jobs to a stand-in GPU, and print what they really took.
 *
 * A step is KIND,RING,COUNT,MICROSECONDS, which submit_KIND() carries out, or "wait". Each wait
 * prints a line of JSON with the totals so far.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "../../modules/drivers/stand_in_calls.h"
#include "spin.h"

static int device;

#define KINDS(KIND)                                       \
	KIND(plain, 0)                                    \
	KIND(other, 0)                                    \
	KIND(own, JOB_DRIVERS_OWN)                        \
	KIND(failing, JOB_FAILS)                          \
	KIND(hanging, JOB_HANGS)                          \
	KIND(amdgpu, JOB_OF_AMDGPU)                       \
	KIND(amdgpu_own, JOB_OF_AMDGPU | JOB_DRIVERS_OWN) \
	KIND(xe, JOB_OF_XE)                               \
	KIND(xe_own, JOB_OF_XE | JOB_DRIVERS_OWN)         \
	KIND(xe_bind, JOB_OF_XE | JOB_BINDS_MEMORY)       \
	KIND(xe_long, JOB_OF_XE | JOB_LONG_RUNNING)

#define DEFINE_SUBMIT(kind, its_flags)                    \
	FRAME void submit_##kind(struct stand_in_job job) \
	{                                                 \
		job.flags = its_flags;                    \
		if (ioctl(device, STAND_IN_SUBMIT, &job)) \
			err(1, "cannot submit a job");    \
	}
KINDS(DEFINE_SUBMIT)

#define LIST_SUBMIT(kind, flags) { #kind, submit_##kind },
static const struct {
	const char *name;
	void (*submit)(struct stand_in_job job);
} kinds[] = { KINDS(LIST_SUBMIT) };

static unsigned long next_number(char **step)
{
	if (!*step)
		errx(2, "a step is KIND,RING,COUNT,MICROSECONDS");
	return strtoul(strsep(step, ","), NULL, 10);
}

FRAME void take_step(char *step)
{
	const char *kind = strsep(&step, ",");
	struct stand_in_job job = { .ring = next_number(&step) };
	unsigned long count = next_number(&step);

	job.duration_ns = next_number(&step) * 1000;
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		for (; count && strcmp(kinds[i].name, kind) == 0; count--)
			kinds[i].submit(job);
	if (count)
		errx(2, "no kind of job is called %s", kind);
}

static void wait_for_jobs(void)
{
	struct stand_in_truth truth;

	if (ioctl(device, STAND_IN_WAIT, &truth))
		err(1, "cannot wait for the jobs");
	printf("{\"rank\": %s, \"rings\": [", getenv("PMI_RANK") ?: "null");
	for (int i = 0; i < STAND_IN_RINGS; i++)
		printf("%s{\"calls\": %llu, \"total_ns\": %llu, \"queued_ns\": %llu}",
		       i ? ", " : "", truth.rings[i].jobs, truth.rings[i].run_ns,
		       truth.rings[i].queued_ns);
	puts("]}");
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc < 2 || (device = open(argv[1], O_RDWR)) < 0)
		err(1, "cannot open the device");
	for (int i = 2; i < argc; i++) {
		if (strcmp(argv[i], "wait") == 0)
			wait_for_jobs();
		else
			take_step(argv[i]);
	}
	return 0;
}
