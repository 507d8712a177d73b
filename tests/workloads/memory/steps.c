/*
 * steps STEP... - use memory in small, known ways. A step is a word, or WORD=NUMBER; sizes are in
 * MiB. Each has a function of its name, and works on the last block.
 */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "spin.h"

#define MIB ((size_t)1 << 20)
#define WRITABLE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char *volatile block;
static size_t size;

static void take(void *new_block, size_t mib)
{
	if (!new_block || new_block == MAP_FAILED)
		abort();
	block = new_block;
	size = mib * MIB;
}

FRAME void hold(size_t mib)
{
	take(malloc(mib * MIB), mib);
}

FRAME void also_hold(size_t mib)
{
	take(malloc(mib * MIB), mib);
}

FRAME void release(size_t unused __attribute__((unused)))
{
	free(block);
}

FRAME void map(size_t mib)
{
	take(mmap(NULL, mib * MIB, WRITABLE, ANONYMOUS, -1, 0), mib);
}

FRAME void populate(size_t mib)
{
	take(mmap(NULL, mib * MIB, WRITABLE, ANONYMOUS | MAP_POPULATE, -1, 0), mib);
}

FRAME void reserve(size_t mib)
{
	take(mmap(NULL, mib * MIB, PROT_NONE, ANONYMOUS, -1, 0), mib);
}

FRAME void commit(size_t mib)
{
	mprotect(block, mib * MIB, WRITABLE);
}

FRAME void remap(size_t mib)
{
	if (mremap(block, size, SIZE_MAX / 4, MREMAP_MAYMOVE) != MAP_FAILED)
		abort();
	take(mremap(block, size, mib * MIB, MREMAP_MAYMOVE), mib);
}

FRAME void unmap(size_t unused __attribute__((unused)))
{
	munmap(block, size);
}

FRAME void discard(size_t unused __attribute__((unused)))
{
	madvise(block, size, MADV_DONTNEED);
}

FRAME void extend(size_t mib)
{
	take(sbrk((intptr_t)(mib * MIB)), mib);
}

FRAME void retract(size_t mib)
{
	sbrk(-(intptr_t)(mib * MIB));
}

FRAME void fill(size_t unused __attribute__((unused)))
{
	memset(block, 1, size);
}

FRAME void also_fill(size_t unused __attribute__((unused)))
{
	memset(block, 2, size);
}

FRAME void grow(size_t mib)
{
	for (size_t i = 0; i < mib; i++) {
		take(malloc(MIB), 1);
		memset(block, 1, MIB);
		usleep(5000);
	}
}

/* That many thousands of tiny blocks, at a pace that loses no event. */
FRAME void litter(size_t thousands)
{
	for (size_t i = 0; i < thousands * 1000; i++) {
		take(malloc(16), 0);
		if (i % 1000 == 0)
			usleep(5000);
	}
}

FRAME void churn(size_t thousands)
{
	for (size_t i = 0; i < thousands * 1000; i++)
		free(malloc(64));
}

FRAME void free_in_child(size_t unused __attribute__((unused)))
{
	if (fork() == 0) {
		spin(0.1);
		free(block);
		also_hold(3);
		_exit(0);
	}
	wait(NULL);
}

FRAME void shell(size_t unused __attribute__((unused)))
{
	if (system("true")) /* NOLINT(cert-env33-c) */
		abort();
}

FRAME void rest(size_t ms)
{
	usleep(ms * 1000);
}

FRAME void gate(size_t unused __attribute__((unused)))
{
	wait_at_gate();
}

FRAME void tell_peak(size_t unused __attribute__((unused)))
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmHWM:", 6))
			printf("%ld\n", 1024 * strtol(line + 6, NULL, 10));
	if (status)
		fclose(status);
}

#define STEP(name)          \
	{                   \
#name, name \
	}
static const struct {
	const char *name;
	void (*take)(size_t number);
} steps[] = {
	STEP(hold),	 STEP(also_hold),     STEP(release), STEP(map),	      STEP(populate),
	STEP(reserve),	 STEP(commit),	      STEP(remap),   STEP(unmap),     STEP(discard),
	STEP(extend),	 STEP(retract),	      STEP(fill),    STEP(also_fill), STEP(grow),
	STEP(litter),	 STEP(churn),	      STEP(shell),   STEP(rest),      STEP(gate),
	STEP(tell_peak), STEP(free_in_child),
};

int main(int argc, char **argv)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0,
	      0); /* huge pages make samples too coarse for these sizes */
	for (int i = 1; i < argc; i++) {
		size_t length = strcspn(argv[i], "="), step = 0;

		while (strlen(steps[step].name) != length ||
		       strncmp(steps[step].name, argv[i], length) != 0)
			if (++step == sizeof(steps) / sizeof(*steps))
				abort();
		steps[step].take(argv[i][length] ? strtoul(argv[i] + length + 1, NULL, 10) : 0);
	}
	return 0;
}
