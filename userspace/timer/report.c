#include "timer/report.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "agent/agent.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "timer/status.h"

/* A sample that cannot have the lock is given up, and counts as time that was not sampled. */
#define LOCK_TRIES 200
#define ROOM_KEPT_FROM_SLICES (AGENT_RING_SIZE / 4)
/* Listing the mappings may take one part in so many of the time. */
#define LISTING_FRACTION 10
#define LINE_MAX_BYTES 8192

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

const enum agent_library agent_library = AGENT_OF_TIMER;

static atomic_bool is_locked, has_unloaded;
static pid_t owner; /* a child made by vfork() or a bare clone() has the ring too */
static uint64_t next_listing_ns;
static bool is_view_stale;
static uint64_t stale_until; /* a position in the ring */

static bool take_lock(void)
{
	for (int i = 0; i < LOCK_TRIES; i++) {
		if (!atomic_exchange(&is_locked, true))
			return true;
		sched_yield();
	}
	return false;
}

static void release_lock(const bool *is_held)
{
	if (*is_held)
		is_locked = false;
}

#define TRY_LOCK(is_held) cleanup(release_lock) const bool is_held = take_lock()

static bool is_executable(const char *line, const char *end)
{
	const char *space = memchr(line, ' ', end - line);

	return space && end - space > 3 && space[3] == 'x';
}

/* Moves the whole lines of code to the front, and the unfinished line after them. */
static void sift_lines(char *text, size_t *kept, size_t *size)
{
	const char *line = text + *kept, *end;

	for (; (end = memchr(line, '\n', text + *size - line)); line = end + 1) {
		if (!is_executable(line, end))
			continue;
		memmove(text + *kept, line, end + 1 - line);
		*kept += end + 1 - line;
	}

	size_t rest = text + *size - line;

	memmove(text + *kept, line, rest);
	*size = *kept + rest;
}

static void send_lines(char *text, size_t size, uint64_t time_ns, bool is_whole)
{
	static const uint64_t end;
	struct agent_mappings list = { { .kind = AGENT_MAPPINGS, .time_ns = time_ns }, is_whole };
	struct iovec parts[] = { { &list, sizeof(list) },
				 { text, size },
				 { (void *)&end, sizeof(end) } };

	channel_append(parts, COUNT_OF(parts));
}

/* The collector could read them itself, but by then the process or the library may be gone. */
static void send_mappings(void)
{
	static char text[AGENT_SLICE_MAX];
	cleanup(close_fd) int fd = openat(AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	uint64_t began_ns = now_ns(), cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	size_t kept = 0, size = 0;
	bool is_whole = true;
	ssize_t added;

	while ((added = read(fd, text + size, sizeof(text) - size)) > 0) {
		size += added;
		sift_lines(text, &kept, &size);
		if (kept < sizeof(text) - LINE_MAX_BYTES)
			continue;
		send_lines(text, kept, began_ns, is_whole = false);
		memmove(text, text + kept, size -= kept);
		kept = 0;
	}
	next_listing_ns =
		began_ns + LISTING_FRACTION * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	if (!added)
		send_lines(text, kept, began_ns, is_whole);
}

bool report_start(void)
{
	TRY_LOCK(is_held);

	owner = getpid();
	if (!is_held || !channel_open())
		return false;
	send_mappings();
	next_listing_ns = 0;
	return true;
}

/* After a dlclose(), stacks are copied until the collector has read what is mapped now. */
static struct unwind_view trusted_view(void)
{
	if (atomic_exchange(&has_unloaded, false)) {
		send_mappings();
		stale_until = channel_position();
		is_view_stale = true;
	}
	is_view_stale &= !channel_has_read(stale_until);
	return is_view_stale ? (struct unwind_view){ 0 } : channel_view();
}

/* The kernel reads the new mask before it finds that the request makes no sense. */
static bool is_readable(uint64_t address)
{
	return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) && errno != EFAULT;
}

/* A program may keep guard pages within its stack, as for coroutines. */
static size_t readable_size(uint64_t start, size_t size)
{
	for (uint64_t at = start; at < start + size; at = (at | (STACK_PAGE_SIZE - 1)) + 1)
		if (!is_readable(at))
			return at - start;
	return size;
}

bool report_sample(const ucontext_t *interrupted, uint64_t periods)
{
	static struct stack_frame frames[STACK_MAX_FRAMES];
	static struct agent_sample sample;
	static struct walk walk;

	TRY_LOCK(is_held);

	if (!is_held)
		return true;
	if (!channel_open())
		return false;
	walk_interrupted(interrupted, trusted_view(), frames, &walk);

	/* A collector that is slow or dead must not keep the job listing and copying. */
	bool has_room = channel_room() > ROOM_KEPT_FROM_SLICES + AGENT_RECORD_MAX;

	if (has_room && walk.end == STACK_NO_TABLE && now_ns() >= next_listing_ns)
		send_mappings();

	size_t frames_size = walk.frame_count * sizeof(*frames);
	size_t slice_size = has_room ? readable_size(walk.slice_start, walk.slice_size) : 0;

	sample = (struct agent_sample){
		.record = { .kind = AGENT_SAMPLE, .time_ns = now_ns() },
		.periods = periods,
		.thread = { .record.size = sizeof(sample.thread), .tid = syscall(SYS_gettid) },
		.stack = { .record.size = sizeof(sample.stack) + frames_size + slice_size,
			   .end = walk.end,
			   .frame_count = walk.frame_count,
			   .slice_start = walk.slice_start,
			   .slice_size = slice_size,
			   .resume = walk.resume },
	};
	prctl(PR_GET_NAME, sample.thread.name);

	struct iovec parts[] = { { &sample, sizeof(sample) },
				 { frames, frames_size },
				 { (void *)walk.slice_start, slice_size } };

	if (!channel_append(parts, COUNT_OF(parts) - !slice_size))
		channel_count_dropped();
	return true;
}

void report_unloading(void)
{
	has_unloaded = true;
}

/* getrusage() would give the peak of the program before the exec, if that was higher. */
static uint64_t read_peak(void)
{
	int64_t kibibytes = status_number("\nVmHWM:");

	return kibibytes < 0 ? 0 : (uint64_t)kibibytes << 10;
}

bool report_is_own(void)
{
	return owner == getpid();
}

void report_exit(void)
{
	TRY_LOCK(is_held);

	if (!is_held || !report_is_own() || !channel_number())
		return;

	struct agent_usage usage = { { .kind = AGENT_USAGE, .time_ns = now_ns() },
				     clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
				     read_peak() };

	channel_append(&(struct iovec){ &usage, sizeof(usage) }, 1);
}

void report_forget_parent(void)
{
	channel_abandon();
	owner = getpid();
	is_locked = false;
	has_unloaded = true;
}
