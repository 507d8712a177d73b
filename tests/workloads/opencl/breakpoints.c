/*
 * breakpoints PID [COUNT] - print in how many bytes a process's code differs from its files.
 *
 * With COUNT, first waits until there are that many.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAGE 4096
#define IS_PRESENT (UINT64_C(1) << 63)
#define IS_THE_FILES_OWN (UINT64_C(1) << 61)

static int open_of(const char *pid, const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "/proc/%s/%s", pid, name);
	return open(path, O_RDONLY);
}

static long count_in_mapping(const char *pid, const char *line, int memory, int page_map)
{
	char *rest, name[64], in_memory[PAGE], in_file[PAGE];
	long start = strtol(line, &rest, 16), end = strtol(rest + 1, &rest, 16);
	long offset = strtol(rest + sizeof("r-xp"), NULL, 16), count = 0;

	snprintf(name, sizeof(name), "map_files/%lx-%lx", start, end);

	int file = open_of(pid, name);

	for (long page = start; file >= 0 && page < end; page += PAGE) {
		uint64_t state = 0;

		if (pread(page_map, &state, sizeof(state), page / PAGE * (long)sizeof(state)) < 0 ||
		    (state & (IS_PRESENT | IS_THE_FILES_OWN)) != IS_PRESENT ||
		    pread(memory, in_memory, PAGE, page) != PAGE)
			continue;
		for (long i = pread(file, in_file, PAGE, offset + page - start); i-- > 0;)
			count += in_memory[i] != in_file[i];
	}
	if (file >= 0)
		close(file);
	return count;
}

static long count_all(const char *pid)
{
	int memory = open_of(pid, "mem"), page_map = open_of(pid, "pagemap");
	FILE *maps = fdopen(open_of(pid, "maps"), "r");
	char line[PAGE];
	long count = 0;

	if (!maps || memory < 0 || page_map < 0)
		abort();
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, " r-xp ") && strchr(line, '/'))
			count += count_in_mapping(pid, line, memory, page_map);
	fclose(maps);
	close(memory);
	close(page_map);
	return count;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		abort();
	while (argc > 2 && count_all(argv[1]) != strtol(argv[2], NULL, 10))
		usleep(20000);
	printf("%ld\n", count_all(argv[1]));
	return 0;
}
