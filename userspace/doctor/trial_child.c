#include "doctor/trial_child.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

#define PROBE_PATIENCE_NS (20 * NS_PER_S)
/* The probes of one file are placed one after the other. */
#define PROBE_SETTLING_US 200000

/* A probe shows as a change in the function's first instruction. */
void trial_await_start(const void *function)
{
	const volatile uint32_t *code = function;
	uint32_t unprobed = code ? *code : 0;

	puts("\n" TRIAL_READY);
	fflush(stdout);
	if (getchar() == EOF)
		exit(EXIT_FAILURE);
	for (uint64_t end_ns = now_ns() + PROBE_PATIENCE_NS;
	     code && *code == unprobed && now_ns() < end_ns;)
		usleep(10000);
	if (code)
		usleep(PROBE_SETTLING_US);
}

/* A driver may have left a line of its own unfinished. */
void trial_tell(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("\n" TRIAL_OUTCOME, stdout);
	vprintf(format, arguments);
	puts("");
	fflush(stdout);
	va_end(arguments);
}

static void spin(void)
{
	trial_await_start(NULL);

	uint64_t end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + TRIAL_SPIN_MS * NS_PER_MS;

	while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		for (volatile int i = 0; i < 100000; i++)
			;
}

static void allocate(bool is_probed)
{
	static char *volatile block;

	trial_await_start(is_probed ? dlsym(RTLD_DEFAULT, "malloc") : NULL);
	if ((block = malloc(TRIAL_BYTES)))
		memset(block, 1, TRIAL_BYTES);
}

int trial_child_main(int argc, char **argv)
{
	const char *task = argc > 1 ? argv[1] : "", *subject = argc > 2 ? argv[2] : "";

	if (!strcmp(task, TASK_SPIN))
		spin();
	else if (!strcmp(task, TASK_ALLOCATE))
		allocate(!strcmp(subject, SUBJECT_PROBED));
	else if (!strcmp(task, TASK_OPENCL))
		trial_run_opencl(!strcmp(subject, SUBJECT_PROBED));
	else if (!strcmp(task, TASK_CUDA))
		trial_run_cuda(!strcmp(subject, SUBJECT_PROBED));
	else if (strcmp(task, TASK_LOAD) != 0)
		return EXIT_FAILURE;
	else if (dlopen(subject, RTLD_LAZY))
		trial_tell("%s", subject);
	return EXIT_SUCCESS;
}
