/*
 * gpu-holder STEP... - hold GPUs' nodes in the ways that programs do. A step is one of:
 *
 *   open=PATH    with O_PATH, which needs no driver
 *   dup, close   the last one opened
 *   crowd=N      N more descriptors of something else
 *   fork         both go on; the child tells nothing
 *   tell=FILE    write the pid there
 *   await=FILE   until it exists
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int crowd(int count)
{
	struct rlimit limit = { count + 100, count + 100 };

	if (setrlimit(RLIMIT_NOFILE, &limit))
		return -1;
	while (count && dup(STDIN_FILENO) >= 0)
		count--;
	return -count;
}

static int tell(const char *path)
{
	FILE *file = fopen(path, "w");

	if (!file)
		return -1;
	fprintf(file, "%d\n", getpid());
	return fclose(file);
}

static int await(const char *path)
{
	while (access(path, F_OK) != 0)
		usleep(10000);
	return 0;
}

int main(int argc, char **argv)
{
	int last = -1, result = 0;
	pid_t child = 1;

	for (int i = 1; i < argc && result >= 0; i++) {
		char *value = argv[i];
		const char *step = strsep(&value, "=");

		if (!strcmp(step, "dup"))
			result = dup(last);
		else if (!strcmp(step, "close"))
			result = close(last);
		else if (!strcmp(step, "fork"))
			result = child = fork();
		else if (value && !strcmp(step, "open"))
			result = last = syscall(SYS_openat, AT_FDCWD, value, O_PATH);
		else if (value && !strcmp(step, "crowd"))
			result = crowd(atoi(value));
		else if (value && !strcmp(step, "tell"))
			result = child ? tell(value) : 0;
		else
			result = value && !strcmp(step, "await") ? await(value) : -1;
		if (result < 0)
			perror(step);
	}
	/* A child that outlived its parent would hold the client alone, and be charged. */
	while (wait(NULL) > 0)
		continue;
	return result < 0;
}
