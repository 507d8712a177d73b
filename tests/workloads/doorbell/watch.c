/* doorbell-watch - uses the module's queue timer on itself, well and badly, and prints the answers.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../include/module_interface.h"

#define PAGE_BYTES 4096

static int device;

static void say(const char *what, int result)
{
	printf("%s %s\n", what, result < 0 ? strerrorname_np(errno) : "ok");
}

static int watch(uint32_t id, pid_t pid, uintptr_t read, uintptr_t write, uint32_t period_ns)
{
	return ioctl(device, MODULE_WATCH_QUEUE,
		     &(struct queue_watch){ read, write, id, pid, period_ns, 0 });
}

static void await_look(uint32_t id, enum queue_state state, uint64_t read_index)
{
	struct queue_look look = { 0 };

	while (look.id != id || look.state != state || look.read_index != read_index)
		if (ioctl(device, MODULE_TAKE_LOOKS, &(struct queue_looks){ (uintptr_t)&look, 1 }) <
		    1)
			usleep(1000);
	printf("look %u %u %llu\n", look.id, look.state, look.read_index);
}

int main(void)
{
	volatile uint64_t *indices =
		mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uintptr_t at = (uintptr_t)indices;
	const uint32_t period_ns = 1000000;
	int ends[2], result;

	device = open("/dev/" MODULE_DEVICE_NAME, O_RDONLY);
	say("watch", result = watch(1, getpid(), at, at + 8, period_ns));
	if (result < 0 || pipe(ends))
		return 0;
	say("unaligned", watch(2, getpid(), at + PAGE_BYTES - 1, at, period_ns));
	say("two_pages", watch(2, getpid(), at, at + PAGE_BYTES, period_ns));
	say("too_fast", watch(2, getpid(), at, at + 8, 0));
	say("unmapped", watch(2, getpid(), 0, 8, period_ns));
	say("no_process", watch(2, INT32_MAX, at, at + 8, period_ns));
	say("not_watched", ioctl(device, MODULE_LEAVE_QUEUE, 2UL));

	pid_t child = fork();

	if (!child) {
		close(ends[1]);
		_exit((int)read(ends[0], &result, 1));
	}
	/* A fork must not leave the timer with the child's copy of the page. */
	indices[1] = 5;
	indices[0] = 3;
	await_look(1, QUEUE_BUSY, 3);
	indices[0] = 5;
	await_look(1, QUEUE_IDLE, 5);
	say("child", watch(3, child, at, at + 8, period_ns));
	close(ends[1]);
	wait(NULL);
	await_look(3, QUEUE_GONE, 0);
	munmap((void *)indices, PAGE_BYTES);
	say("leave", ioctl(device, MODULE_LEAVE_QUEUE, 3UL));
	return 0;
}
