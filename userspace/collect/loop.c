#include "collect/loop.h"

#include <poll.h>

#include "base/clock.h"
#include "collect/memory_books.h"
#include "collect/naming.h"
#include "collect/spaces.h"
#include "collect/unseen.h"

#define SOURCES_MAX 16
#define ROUND_MIN_NS NS_PER_MS
#define ROUND_MAX_NS (100 * NS_PER_MS)
#define COMMIT_NS NS_PER_S
/* Each of its rounds commits what the one before took in, which is then under 2 s old. */
#define ENDLESS_ROUND_NS (950 * NS_PER_MS)
#define ENDLESS_ROUND_MIN_NS (8 * NS_PER_MS)

struct loop {
	struct recording *recording;
	struct timeline *timeline;
	struct source *sources[SOURCES_MAX];
	size_t source_count;
	uint64_t round_ns, commit_ns; /* when the last of each began */
};

struct loop *loop_new(struct recording *recording)
{
	struct loop *loop = g_new0(struct loop, 1);

	loop->recording = recording;
	loop->timeline = timeline_new();
	loop->round_ns = loop->commit_ns = now_ns();
	return loop;
}

void loop_free(struct loop *loop)
{
	if (!loop)
		return;
	for (size_t i = 0; i < loop->source_count; i++)
		loop->sources[i]->close(loop->sources[i]);
	timeline_free(loop->timeline);
	g_free(loop);
}

void loop_add_source(struct loop *loop, struct source *source)
{
	g_assert(loop->source_count < SOURCES_MAX);
	loop->sources[loop->source_count++] = source;
}

static void poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
	uint64_t time_ns = now_ns();
	uint64_t wait_ns = deadline_ns - MIN(time_ns, deadline_ns);

	ppoll(fds, count, &(struct timespec){ wait_ns / NS_PER_S, wait_ns % NS_PER_S }, NULL);
}

static uint64_t shortest_round_ns(const struct loop *loop)
{
	return loop->recording->is_endless ? ENDLESS_ROUND_MIN_NS : ROUND_MIN_NS;
}

void loop_wait(struct loop *loop, int other_fd, uint64_t deadline_ns)
{
	struct pollfd fds[SOURCES_MAX + 2] = { { other_fd, POLLIN, 0 },
					       { loop->recording->binaries->wake_fd, POLLIN, 0 } };
	uint64_t patience_ns = loop->recording->is_endless ? ENDLESS_ROUND_NS : ROUND_MAX_NS;

	for (size_t i = 0; i < loop->source_count; i++) {
		const struct source *source = loop->sources[i];

		fds[i + 2] = (struct pollfd){ source->wake_fd, POLLIN, 0 };
		if (source->patience_ns)
			patience_ns = MIN(patience_ns, source->patience_ns);
	}
	if (loop->recording->is_endless)
		deadline_ns = MIN(deadline_ns, loop->commit_ns + ENDLESS_ROUND_NS);
	poll_until(fds, loop->source_count + 2, MIN(loop->round_ns + patience_ns, deadline_ns));
	/* A burst of events is taken in batches. */
	poll_until(fds, 1, loop->round_ns + shortest_round_ns(loop));
}

static void account(struct loop *loop, bool is_last)
{
	const GPtrArray *current = loop->recording->processes->current;

	for (size_t i = 0; i < loop->source_count; i++)
		if (loop->sources[i]->account)
			loop->sources[i]->account(loop->sources[i]);
	memory_books_settle(loop->recording->memory, true);
	for (size_t i = 0; i < current->len; i++) {
		const struct process *process = current->pdata[i];

		if (!process->is_left_out && (is_last || process->forget_ns))
			unseen_check_process(loop->recording, process);
	}
}

static void commit_if_due(struct loop *loop)
{
	uint64_t time_ns = now_ns();

	if (time_ns - loop->commit_ns <
	    (loop->recording->is_endless ? ENDLESS_ROUND_NS : COMMIT_NS))
		return;
	loop->commit_ns = time_ns;
	account(loop, false);
	processes_forget_ended(loop->recording->processes, time_ns);
	store_writer_commit(loop->recording->store);
	naming_ask_for_lines(loop->recording->binaries);
}

void loop_round(struct loop *loop)
{
	struct recording *recording = loop->recording;
	uint64_t last_commit_ns = loop->commit_ns;

	binaries_collect(recording->binaries);
	/* Here the last round's instructions have their names, and this round's are not yet in. */
	commit_if_due(loop);
	stacks_resume(recording->stacks, false);

	loop->round_ns = now_ns();
	for (size_t i = 0; i < loop->source_count; i++)
		loop->sources[i]->drain(loop->sources[i], loop->timeline);
	timeline_advance(loop->timeline, loop->round_ns);

	recording->publications += spaces_publish(recording, now_ns());
	for (size_t i = 0; i < loop->source_count; i++)
		if (loop->sources[i]->publish)
			loop->sources[i]->publish(loop->sources[i]);
	memory_books_settle(recording->memory, false);
	if (!recording->is_endless || loop->commit_ns != last_commit_ns)
		naming_ask_for_symbols(recording->binaries);
}

uint64_t loop_end_window(struct loop *loop)
{
	naming_ask_for_symbols(loop->recording->binaries);
	account(loop, false);
	return now_ns();
}

void loop_begin_window(struct loop *loop, uint64_t time_ns)
{
	processes_restate(loop->recording->processes);
	recording_restate(loop->recording);
	memory_books_restate(loop->recording->memory, time_ns);
	for (size_t i = 0; i < loop->source_count; i++)
		if (loop->sources[i]->restate)
			loop->sources[i]->restate(loop->sources[i], time_ns);
}

void loop_stop(struct loop *loop)
{
	for (size_t i = 0; i < loop->source_count; i++)
		if (loop->sources[i]->stop)
			loop->sources[i]->stop(loop->sources[i]);
}

unsigned int loop_settle(struct loop *loop)
{
	struct recording *recording = loop->recording;
	uint64_t deadline_ns = now_ns() + ROUND_MAX_NS;

	for (;;) {
		binaries_collect(recording->binaries);
		stacks_resume(recording->stacks, false);
		naming_ask_for_symbols(recording->binaries);
		naming_ask_for_lines(recording->binaries);
		commit_if_due(loop);

		unsigned int left = naming_files_left(recording->binaries);

		if (!left || now_ns() >= deadline_ns)
			return left;
		poll_until(NULL, 0, now_ns() + shortest_round_ns(loop));
	}
}

void loop_end(struct loop *loop)
{
	stacks_resume(loop->recording->stacks, true);
	account(loop, true);
}
