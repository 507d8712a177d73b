#include "agent/ranges.h"

#include <pthread.h>

#include "agent/agent.h"
#include "agent/index.h"
#include "agent/lock.h"

#define DEPTH_MAX 64
/* Each range multiplies the stacks in the store, and some programs number their steps. */
#define NAMES_MAX 1024
#define RANGES_MAX 16384
#define OTHER_NAME "[other range]"

struct name {
	uint64_t key;
	char text[];
};

struct open_range {
	const void *domain;
	const char *interface, *name;
	int level;
	const struct range *range; /* its outer one, if there was no room for it */
};

static struct index names, ranges;
static bool has_run_out;
static pthread_key_t ending;
static bool has_key;

static __thread struct {
	unsigned depth;
	uint64_t too_deep; /* further ones, which are only counted */
	struct open_range open[DEPTH_MAX];
} own;

const struct range *ranges_current(void)
{
	return own.depth ? own.open[own.depth - 1].range : NULL;
}

/* A later thread may get this one's id. */
static void end_thread(void *unused __attribute__((unused)))
{
	KEEP_ERRNO;

	own.depth = 0;
	agent_report_range(NULL);
}

static const char *keep_name(const char *text)
{
	size_t length = strnlen(text, RANGE_NAME_MAX);
	uint64_t key = hash_bytes(0, text, length);
	struct name *name = index_find(&names, key);

	if (!name && names.count < NAMES_MAX &&
	    (name = index_add(&names, key, sizeof(*name) + length + 1)))
		memcpy(name->text, text, length);
	has_run_out |= !name;
	return name ? name->text : OTHER_NAME;
}

static void place(unsigned depth)
{
	struct open_range *open = &own.open[depth];
	const struct range *outer = depth ? open[-1].range : NULL;
	uint64_t key = hash_word(hash_word((uintptr_t)outer, (uintptr_t)open->name),
				 (uintptr_t)open->interface);
	struct range *range = index_find(&ranges, key);

	if (!range && ranges.count < RANGES_MAX &&
	    (range = index_add(&ranges, key, sizeof(*range))))
		*range = (struct range){ key, outer, open->interface, open->name };
	has_run_out |= !range;
	open->range = range ?: outer;
}

/* Those of other domains within it stay open, and move outwards. */
static void close_ranges(const void *domain, int level)
{
	for (unsigned depth = own.depth; depth-- > 0;) {
		if (own.open[depth].domain != domain)
			continue;
		if (own.open[depth].level < level)
			return;
		own.depth--;
		for (unsigned inner = depth; inner < own.depth; inner++) {
			own.open[inner] = own.open[inner + 1];
			place(inner);
		}
		if (level == RANGE_INNERMOST)
			return;
	}
}

/* Returns whether this is the first range that had to do without its name. */
static bool open_range(struct open_range open)
{
	HOLD_LOCK_OR_RETURN(false);

	bool had_run_out = has_run_out;

	if (open.level != RANGE_INNERMOST)
		close_ranges(open.domain, open.level);
	if (own.depth == DEPTH_MAX) {
		own.too_deep += open.level == RANGE_INNERMOST;
		return false;
	}
	has_key = has_key || !pthread_key_create(&ending, end_thread);
	if (has_key && !own.depth)
		pthread_setspecific(ending, &own);
	open.name = keep_name(open.name);
	own.open[own.depth] = open;
	place(own.depth++);
	return has_run_out && !had_run_out;
}

void ranges_push(const char *interface, const void *domain, int level, const char *name)
{
	KEEP_ERRNO;

	if (open_range((struct open_range){ domain, interface, name && *name ? name : "[unnamed]",
					    level, NULL }))
		agent_report_note(interface, "a process has too many different ranges, so the "
					     "later ones read " OTHER_NAME
					     " or count for the range around them. Keep step "
					     "numbers and the like out of their names.");
	agent_report_range(ranges_current());
}

static void pop(const void *domain, int level)
{
	HOLD_LOCK_OR_RETURN();
	if (own.too_deep && level == RANGE_INNERMOST)
		own.too_deep--;
	else
		close_ranges(domain, level);
}

void ranges_pop(const void *domain, int level)
{
	KEEP_ERRNO;

	pop(domain, level);
	agent_report_range(ranges_current());
}
