/* describe_self [ARGUMENT...] - print all that a process inherits, and its input; then exit 3. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <unistd.h>

static void print_lines(const char *path, const char *const *prefixes)
{
	FILE *file = fopen(path, "r");
	char line[4096];

	while (file && fgets(line, sizeof(line), file))
		for (const char *const *prefix = prefixes; *prefix; prefix++)
			if (strncmp(line, *prefix, strlen(*prefix)) == 0)
				fputs(line, stdout);
	if (file)
		fclose(file);
}

int main(int argc, char **argv)
{
	static const char *const all[] = { "", NULL };
	static const char *const inherited[] = { "Umask",	 "Uid",	       "Gid",
						 "Groups",	 "SigBlk",     "SigIgn",
						 "Cap",		 "NoNewPrivs", "Seccomp",
						 "Cpus_allowed", "TracerPid",  NULL };
	char directory[4096];

	for (int i = 0; i < argc; i++)
		printf("argument <%s>\n", argv[i]);
	for (int fd = 0; fd < 1024; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("descriptor %d, flags %o\n", fd, fcntl(fd, F_GETFL));
	printf("directory %s\n", getcwd(directory, sizeof(directory)));
	printf("nice %d, personality %x\n", getpriority(PRIO_PROCESS, 0), personality(0xffffffff));
	printf("in the session's process group: %d\n", getpgrp() == getsid(0));
	print_lines("/proc/self/status", inherited);
	print_lines("/proc/self/limits", all);
	print_lines("/proc/self/cgroup", all);
	print_lines("/proc/self/oom_score_adj", all);
	for (int byte; (byte = getchar()) != EOF;)
		putchar(byte);
	return 3;
}
