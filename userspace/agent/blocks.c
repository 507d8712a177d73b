#include "agent/blocks.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define LARGE_BYTES (1U << 20)
/* A lost release leaves bytes held for good, so releases have the last of the ring to themselves.
 */
#define ROOM_FOR_RELEASES (AGENT_RING_SIZE / 8)

/* Reading them takes two system calls. A thread is most often named just after it starts. */
#define REPORTS_PER_NAMING 64

static __thread struct agent_thread thread;
static __thread unsigned int thread_reports;

static void forget_thread(void)
{
	thread_reports = 0;
}

__attribute__((constructor)) static void watch_forks_for_threads(void)
{
	pthread_atfork(NULL, NULL, forget_thread);
}

static struct agent_thread describe_thread(void)
{
	if (thread_reports++ % REPORTS_PER_NAMING == 0) {
		thread.record.size = sizeof(thread);
		thread.tid = (int32_t)syscall(SYS_gettid);
		prctl(PR_GET_NAME, thread.name);
	}
	return thread;
}

static bool can_afford_slice(uint64_t bytes)
{
	return channel_room() > AGENT_RECORD_MAX + AGENT_RING_SIZE / (bytes < LARGE_BYTES ? 2 : 4);
}

bool block_report(enum agent_block_kind kind, uint64_t name, uint64_t bytes,
		  const struct caller *caller, uint64_t stack_top)
{
	static struct stack_frame frames[STACK_MAX_FRAMES];
	static struct agent_allocation body;
	struct walk walk;

	if (bytes > AGENT_WEIGHT_MAX || channel_room() < ROOM_FOR_RELEASES) {
		channel_count_dropped();
		return false;
	}
	walk_stack(caller, stack_top, channel_view(), frames, &walk);

	size_t frames_size = walk.frame_count * sizeof(frames[0]);
	size_t slice_size = can_afford_slice(bytes) ? walk.slice_size : 0;
	struct iovec parts[] = { { &body, sizeof(body) },
				 { frames, frames_size },
				 { (void *)walk.slice_start, slice_size } };

	body.block = (struct agent_block){ { AGENT_ALLOCATION, 0, now_ns() }, kind, name };
	body.bytes = bytes;
	body.thread = describe_thread();
	body.stack = (struct agent_stack){
		.record.size = sizeof(body.stack) + frames_size + slice_size,
		.end = walk.end,
		.frame_count = walk.frame_count,
		.slice_start = walk.slice_start,
		.slice_size = slice_size,
		.resume = walk.resume,
	};
	return channel_append(parts, slice_size ? 3 : 2);
}

void block_report_release(enum agent_block_kind kind, uint64_t name)
{
	struct agent_block block = { { AGENT_RELEASE, 0, now_ns() }, kind, name };

	if (!channel_append(&(struct iovec){ &block, sizeof(block) }, 1))
		channel_count_dropped();
}
