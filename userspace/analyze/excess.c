#include "analyze/excess.h"

#include <string.h>

/* The name that a total counts towards, or NULL. */
typedef const char *namer(const struct total *total);

static bool is_system_code(const struct frame *frame)
{
	static const char *const prefixes[] = { "libc.so", "libc-",    "libm.so",    "libm-",
						"libmvec", "ld-linux", "libpthread", "[vdso]" };

	for (size_t i = 0; frame->module && i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(frame->module, prefixes[i]))
			return true;
	return frame->kind != FRAME_NATIVE;
}

bool frame_has_name(const struct frame *frame)
{
	return !frame->module || !g_str_has_prefix(frame->name, frame->module) ||
	       !g_str_has_prefix(frame->name + strlen(frame->module), "+0x");
}

const struct frame *responsible_function(const struct path *leaf)
{
	const struct path *path = leaf;

	while (path && is_system_code(path->frame))
		path = path->parent;
	if (!path)
		return leaf->function;
	for (const struct path *up = path; up && up->frame->module == path->frame->module;
	     up = up->parent)
		if (up->frame->kind == FRAME_NATIVE && frame_has_name(up->frame))
			return strcmp(up->frame->name, "main") ? up->frame : path->frame;
	return path->frame;
}

static const char *code_outside_mpi(const struct total *total)
{
	return total->metric == METRIC_CPU && !total->path->mpi_call
		       ? responsible_function(total->path)->name
		       : NULL;
}

static const char *gpu_operation(const struct total *total)
{
	return total->metric == METRIC_GPU && !is_timed_by(total, TIMING_DRIVER)
		       ? total->path->frame->name
		       : NULL;
}

static const char *gpu_ring(const struct total *total)
{
	return total->metric == METRIC_GPU && is_timed_by(total, TIMING_DRIVER) &&
			       !repeats_device_time(total)
		       ? total->path->frame->name
		       : NULL;
}

static const char *waiting_call(const struct total *total)
{
	return total->metric == METRIC_CPU && total->path->is_waiting ? total->path->mpi_call->name
								      : NULL;
}

/* What a CPU total counts towards depends on its path alone, and is slow to find. */
struct named_path {
	const struct path *path;
	struct excess *excess; /* may be NULL */
	bool is_known;
};

struct tally {
	namer *name_of;
	struct keyed *sums, *named_paths;
};

static struct excess *find_excess(const struct tally *tally, const struct total *total)
{
	struct excess key = { .name = tally->name_of(total) };

	return key.name ? keyed_get(tally->sums, &key) : NULL;
}

static struct excess *excess_of(const struct tally *tally, const struct total *total)
{
	if (total->metric != METRIC_CPU)
		return find_excess(tally, total);

	struct named_path *named = keyed_get(tally->named_paths, &total->path);

	if (!named->is_known)
		*named = (struct named_path){ total->path, find_excess(tally, total), true };
	return named->excess;
}

static void add_rank(const struct tally *tally, const struct rank *rank, double factor)
{
	for_each_total (total, rank) {
		struct excess *excess = excess_of(tally, total);

		if (excess)
			excess->ns += factor * total->weight;
	}
}

/* sign is 1 for what slow has more of, and -1 for what the others have. */
static struct top_excess compare(struct world world, const struct rank *slow, namer *name_of,
				 double sign)
{
	g_autoptr(keyed_set) sums = keyed_new(struct excess, ns);
	g_autoptr(keyed_set) named_paths = keyed_new(struct named_path, excess);
	guint others = world.size - (slow != NULL);
	struct top_excess top = { 0 };

	for (guint i = 0; i < world.size; i++)
		add_rank(&(struct tally){ name_of, sums, named_paths }, world.ranks[i],
			 slow && world.ranks[i] == slow ? sign : -sign / others);
	for (guint i = 0; i < sums->entries->len; i++) {
		const struct excess *excess = sums->entries->pdata[i];

		top.sum_ns += MAX(excess->ns, 0);
		if (excess->ns > top.first.ns) {
			top.second = top.first;
			top.first = *excess;
		} else if (excess->ns > top.second.ns) {
			top.second = *excess;
		}
	}
	return top;
}

struct top_excess excess_code(struct world world, const struct rank *slow)
{
	return compare(world, slow, code_outside_mpi, 1);
}

struct top_excess excess_gpu_work(struct world world, const struct rank *slow)
{
	return compare(world, slow, gpu_operation, 1);
}

struct top_excess excess_gpu_rings(struct world world, const struct rank *slow)
{
	return compare(world, slow, gpu_ring, 1);
}

struct top_excess excess_waits(struct world world, const struct rank *slow)
{
	return compare(world, slow, waiting_call, -1);
}
