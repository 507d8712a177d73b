#include "doctor/trial_child.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

void trial_await_start(void)
{
	puts("\n" TRIAL_READY);
	fflush(stdout);
	if (getchar() == EOF)
		exit(EXIT_FAILURE);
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
	trial_await_start();

	uint64_t end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + TRIAL_SPIN_MS * NS_PER_MS;

	while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		for (volatile int i = 0; i < 100000; i++)
			;
}

int trial_child_main(int argc, char **argv)
{
	const char *task = argc > 1 ? argv[1] : "", *subject = argc > 2 ? argv[2] : "";

	if (!strcmp(task, TASK_SPIN))
		spin();
	else if (!strcmp(task, TASK_OPENCL))
		trial_run_opencl(!strcmp(subject, SUBJECT_PROBED));
	else if (strcmp(task, TASK_LOAD) != 0)
		return EXIT_FAILURE;
	else if (dlopen(subject, RTLD_LAZY))
		trial_tell("%s", subject);
	return EXIT_SUCCESS;
}
