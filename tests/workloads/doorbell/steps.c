/*
 * doorbell-steps STEP... - plays both the threads that fill an AMD queue and the device that
 * empties it, so that any order of their steps can be had. A step is NAME[:A[:B[:C]]], and is the
 * function step_NAME.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "runtime.h"

#define STEP_FUNCTION __attribute__((noinline)) static
#define SLOTS 1024
#define PAGE_BYTES 4096
#define OBJECTS_MAX 256
#define IMAGE_BYTES 65536
#define BREAKPOINT 0xcc

enum {
	INVALID = 1,
	KERNEL = 2,
	BARRIER = 3
};

struct packet {
	uint16_t header, setup, group[3], unused;
	uint32_t grid[3], scratch_bytes, lds_bytes;
	uint64_t kernel_object, rest[3];
};

struct queue {
	uint64_t type;
	struct packet *ring;
	void *signal;
	uint64_t size, id, unused[2], write_index, more_unused[8], read_index, read_index_offset;
};

static struct {
	int64_t kind, unused[5];
	const struct queue *queue;
} doorbell = { .kind = -1 };

static _Alignas(64) struct packet ring[SLOTS];
static volatile struct queue *queue;
static struct link_map objects[OBJECTS_MAX];
static unsigned int object_count;

struct arguments {
	uint64_t a, b, c;
	const char *text; /* from the first slash on */
};

/* With A, the doorbell leads to a view of it that is read-only, and so cannot be pinned. */
STEP_FUNCTION void step_queue(struct arguments given)
{
	static uint64_t last_id;
	int fd = given.a ? memfd_create("queue", 0) : -1;

	if (given.a && ftruncate(fd, PAGE_BYTES))
		abort();
	queue = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
		     given.a ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
	*queue = (struct queue){ .ring = ring,
				 .signal = &doorbell,
				 .size = SLOTS,
				 .id = ++last_id,
				 .read_index_offset = 128 };
	doorbell.queue =
		given.a ? mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0)
			: (void *)queue;
	for (int i = 0; i < SLOTS; i++)
		ring[i].header = INVALID;
}

STEP_FUNCTION void step_free(struct arguments given __attribute__((unused)))
{
	hsa_queue_destroy((void *)doorbell.queue);
}

static void add_object(uint64_t bias, const char *uri)
{
	struct link_map *object = &objects[object_count];

	*object = (struct link_map){ .l_addr = bias, .l_name = strdup(uri) };
	*(object_count++ ? &object[-1].l_next : &code_list()->r_map) = object;
}

/* BIAS:/FILE */
STEP_FUNCTION void step_load(struct arguments given)
{
	char uri[PAGE_BYTES];

	snprintf(uri, sizeof(uri), "file://%s", given.text);
	add_object(given.a, uri);
}

/* The same from memory, always through one buffer. */
STEP_FUNCTION void step_copy(struct arguments given)
{
	static char image[IMAGE_BYTES];
	char uri[PAGE_BYTES];
	FILE *file = fopen(given.text, "rb");

	if (!file)
		abort();
	snprintf(uri, sizeof(uri), "memory://%d#offset=%p&size=%zu", getpid(), image,
		 fread(image, 1, sizeof(image), file));
	fclose(file);
	add_object(given.a, uri);
}

/* The last that was loaded. */
STEP_FUNCTION void step_unload(struct arguments given __attribute__((unused)))
{
	struct link_map *object = &objects[--object_count];

	hsa_executable_destroy(object);
	*(object_count ? &object[-1].l_next : &code_list()->r_map) = NULL;
}

static void write_packet(uint64_t index, struct packet packet)
{
	if (queue->write_index <= index)
		queue->write_index = index + 1;
	ring[index % SLOTS] = packet;
}

/* SLOT:KERNEL_OBJECT:ITEMS */
STEP_FUNCTION void step_kernel(struct arguments given)
{
	write_packet(given.a, (struct packet){ .header = KERNEL,
					       .setup = 3,
					       .group = { 1, 1, 1 },
					       .grid = { given.c, 1, 1 },
					       .kernel_object = given.b });
}

/* SLOT[:TYPE] */
STEP_FUNCTION void step_barrier(struct arguments given)
{
	write_packet(given.a, (struct packet){ .header = given.b ?: BARRIER });
}

/* These two ring for SLOT. */
STEP_FUNCTION void step_a(struct arguments given)
{
	hsa_signal_store_screlease(&doorbell, given.a);
}

STEP_FUNCTION void step_b(struct arguments given)
{
	hsa_signal_store_relaxed(&doorbell, given.a);
}

/* The device finishes the packets up to SLOT, and that one. */
STEP_FUNCTION void step_finish(struct arguments given)
{
	while (queue->read_index <= given.a) {
		ring[queue->read_index % SLOTS].header = INVALID;
		queue->read_index++;
	}
}

static uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* KERNEL_OBJECT:MS runs a kernel of MS work-items for that long, and prints both and its true ns.
 */
STEP_FUNCTION void step_run(struct arguments given)
{
	uint64_t slot = queue->write_index, start_ns = now_ns();

	step_kernel((struct arguments){ slot, given.a, given.b, NULL });
	step_a((struct arguments){ .a = slot });
	usleep(given.b * 1000);
	step_finish((struct arguments){ .a = slot });
	printf("ran %ju %ju\n", (uintmax_t)given.b, (uintmax_t)(now_ns() - start_ns));
}

STEP_FUNCTION void step_idle(struct arguments given)
{
	usleep(given.a * 1000);
}

/* Not even its own user may read its memory from then on. */
STEP_FUNCTION void step_private(struct arguments given __attribute__((unused)))
{
	prctl(PR_SET_DUMPABLE, 0);
}

/* Each makes the layout one that no runtime has. */
STEP_FUNCTION void step_kind(struct arguments given)
{
	doorbell.kind = (int64_t)given.a;
}

STEP_FUNCTION void step_size(struct arguments given)
{
	queue->size = given.a;
}

STEP_FUNCTION void step_offset(struct arguments given)
{
	queue->read_index_offset = given.a;
}

static int count_breakpoints(void)
{
	const volatile uint8_t *functions[] = { (void *)hsa_signal_store_screlease,
						(void *)hsa_signal_store_relaxed,
						(void *)hsa_queue_destroy,
						(void *)hsa_executable_destroy };
	int count = 0;

	for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++)
		count += *functions[i] == BREAKPOINT;
	return count;
}

/* Until so many of the runtime's functions are probed. */
STEP_FUNCTION void step_probes(struct arguments given)
{
	while (count_breakpoints() != (int)given.a)
		usleep(10000);
}

/* Until a line comes on standard input. */
STEP_FUNCTION void step_pause(struct arguments given __attribute__((unused)))
{
	puts("paused");
	for (int next = 0; next != '\n' && next != EOF;)
		next = getchar();
}

static const struct {
	const char *name;
	void (*run)(struct arguments given);
} steps[] = {
	{ "queue", step_queue },     { "free", step_free },	{ "load", step_load },
	{ "copy", step_copy },	     { "unload", step_unload }, { "kernel", step_kernel },
	{ "barrier", step_barrier }, { "a", step_a },		{ "b", step_b },
	{ "finish", step_finish },   { "run", step_run },	{ "idle", step_idle },
	{ "kind", step_kind },	     { "size", step_size },	{ "offset", step_offset },
	{ "probes", step_probes },   { "pause", step_pause },	{ "private", step_private },
};

static uint64_t take_number(char **text)
{
	return **text == ':' ? strtoull(*text + 1, text, 0) : 0;
}

static bool run_step(char *word)
{
	size_t length = strcspn(word, ":");
	char *rest = word + length;
	struct arguments given = { .text = strchr(word, '/') };

	given.a = take_number(&rest);
	given.b = take_number(&rest);
	given.c = take_number(&rest);
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		if (strlen(steps[i].name) != length || strncmp(steps[i].name, word, length) != 0)
			continue;
		steps[i].run(given);
		return true;
	}
	return false;
}

int main(int count, char **words)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	step_queue((struct arguments){ 0 });
	for (int i = 1; i < count; i++)
		if (!run_step(words[i]))
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
