#include "agent/ranges.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "agent/agent.h"
#include "agent/index.h"
#include "agent/lock.h"

#define DEPTH_MAX 64
/* A thread that has started more is tracking requests, and is not at work in them all. */
#define STARTED_MAX 8
/* Each range multiplies the stacks in the store, and some programs number their steps. */
#define NAMES_MAX 1024
#define RANGES_MAX 16384
#define OTHER_NAME "[other range]"

struct open_range {
	const void *domain;
	const char *interface, *name;
	int level;
	bool is_started; /* and not pushed */
	uint64_t id;
	const struct range *range; /* its outer one, if there was no room for it */
};

struct thread {
	LIST_ENTRY(thread) link;
	const struct range *_Atomic current; /* which alone is read without the lock */
	struct told_range told;
	unsigned depth, started_count;
	uint64_t too_deep; /* further ones, which are only counted */
	struct open_range open[DEPTH_MAX];
};

enum shortage {
	OF_NAMES,
	OF_DEPTH,
	OF_ROOM,
	SHORTAGE_COUNT
};

static const char *const shortage_notes[SHORTAGE_COUNT] = {
	[OF_NAMES] = "a process has too many different ranges, so the later ones read " OTHER_NAME
		     " or count for the range around them. Keep step numbers and the like out of "
		     "their names.",
	[OF_DEPTH] = "a thread had more than 64 ranges open, or more than 8 that were started and "
		     "not pushed. The further ones count for the range around them.",
	[OF_ROOM] = "ranges changed faster than the collector could follow, so some CPU samples "
		    "lack theirs. GPU work has them all the same.",
};

static struct index names, ranges;
static LIST_HEAD(, thread) threads;
static pthread_key_t ending;
static bool has_key;
static __thread struct thread *own;
/* For each, the interface that first met it. */
static const char *_Atomic shortages[SHORTAGE_COUNT];

static void meet(enum shortage shortage, const char *interface)
{
	shortages[shortage] = shortages[shortage] ?: interface;
}

/* Takes the lock. */
static void note_shortages(void)
{
	static atomic_bool is_noted[SHORTAGE_COUNT];

	for (enum shortage shortage = 0; shortage < SHORTAGE_COUNT; shortage++)
		if (shortages[shortage] && !is_noted[shortage] &&
		    !atomic_exchange(&is_noted[shortage], true))
			agent_report_note(shortages[shortage], shortage_notes[shortage]);
}

const struct range *ranges_current(void)
{
	return own ? own->current : NULL;
}

static void publish(struct thread *thread)
{
	const struct range *range = thread->depth ? thread->open[thread->depth - 1].range : NULL;

	thread->current = range;
	if (!agent_report_range(&thread->told, thread == own, range) && range)
		meet(OF_ROOM, range->interface);
}

/* A later thread may get this one's id. */
static void end_thread(void *unused __attribute__((unused)))
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN();
	own->depth = 0;
	publish(own);
	LIST_REMOVE(own, link);
	free(own);
	own = NULL;
}

static void forget_other_threads(void)
{
	LIST_INIT(&threads);
	if (!own)
		return;
	own->told = (struct told_range){ 0 };
	LIST_INSERT_HEAD(&threads, own, link);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_other_threads);
}

static bool begin_thread(void)
{
	has_key = has_key || !pthread_key_create(&ending, end_thread);
	if (!has_key || !(own = calloc(1, sizeof(*own))))
		return false;
	pthread_setspecific(ending, own);
	LIST_INSERT_HEAD(&threads, own, link);
	return true;
}

static const char *keep_name(const char *interface, const char *text)
{
	const char *name = index_keep_text(&names, text, strnlen(text, RANGE_NAME_MAX), NAMES_MAX);

	if (!name)
		meet(OF_NAMES, interface);
	return name ?: OTHER_NAME;
}

static void place(struct thread *thread, unsigned depth)
{
	struct open_range *open = &thread->open[depth];
	const struct range *outer = depth ? open[-1].range : NULL;
	uint64_t key = hash_word(hash_word(outer ? outer->key : 0, (uintptr_t)open->name),
				 (uintptr_t)open->interface);
	struct range *range = index_find(&ranges, key);

	if (!range && ranges.count < RANGES_MAX &&
	    (range = index_add(&ranges, key, sizeof(*range))))
		*range = (struct range){ key, outer, open->interface, open->name };
	if (!range)
		meet(OF_NAMES, open->interface);
	open->range = range ?: outer;
}

/* Those within it stay open, and move outwards. */
static void close_at(struct thread *thread, unsigned depth)
{
	thread->started_count -= thread->open[depth].is_started;
	thread->depth--;
	for (unsigned inner = depth; inner < thread->depth; inner++) {
		thread->open[inner] = thread->open[inner + 1];
		place(thread, inner);
	}
}

static void close_pushed(const void *domain, int level)
{
	for (unsigned depth = own->depth; depth-- > 0;) {
		if (own->open[depth].is_started || own->open[depth].domain != domain)
			continue;
		if (own->open[depth].level < level)
			return;
		close_at(own, depth);
		if (level == RANGE_INNERMOST)
			return;
	}
}

static void add_range(struct open_range open)
{
	HOLD_LOCK_OR_RETURN();
	if (!own && !begin_thread())
		return;
	if (!open.is_started && open.level != RANGE_INNERMOST)
		close_pushed(open.domain, open.level);
	if (own->depth == DEPTH_MAX || own->too_deep ||
	    (open.is_started && own->started_count == STARTED_MAX)) {
		own->too_deep += !open.is_started && open.level == RANGE_INNERMOST;
		meet(OF_DEPTH, open.interface);
		return;
	}
	open.name = keep_name(open.interface, open.name && *open.name ? open.name : "[unnamed]");
	own->started_count += open.is_started;
	own->open[own->depth] = open;
	place(own, own->depth++);
	publish(own);
}

void ranges_push(const char *interface, const void *domain, int level, const char *name)
{
	KEEP_ERRNO;

	add_range((struct open_range){
		.domain = domain, .interface = interface, .name = name, .level = level });
	note_shortages();
}

void ranges_start(const char *interface, uint64_t id, const char *name)
{
	KEEP_ERRNO;

	add_range((struct open_range){
		.interface = interface, .name = name, .is_started = true, .id = id });
	note_shortages();
}

void ranges_pop(const void *domain, int level)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN();
	if (!own)
		return;
	if (own->too_deep && level == RANGE_INNERMOST)
		own->too_deep--;
	else
		close_pushed(domain, level);
	publish(own);
}

static bool end_in(struct thread *thread, const char *interface, uint64_t id)
{
	for (unsigned depth = thread->started_count ? thread->depth : 0; depth-- > 0;) {
		const struct open_range *open = &thread->open[depth];

		if (open->is_started && open->id == id && !strcmp(open->interface, interface)) {
			close_at(thread, depth);
			publish(thread);
			return true;
		}
	}
	return false;
}

void ranges_end(const char *interface, uint64_t id)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN();
	if (own && end_in(own, interface, id))
		return;
	for (struct thread *other = LIST_FIRST(&threads); other; other = LIST_NEXT(other, link))
		if (end_in(other, interface, id))
			return;
}
