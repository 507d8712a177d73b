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

static void add_rank(struct keyed *sums, const struct rank *rank, namer *name_of, double factor)
{
	for_each_total (total, rank) {
		struct excess key = { .name = name_of(total) };

		if (key.name)
			((struct excess *)keyed_get(sums, &key))->ns += factor * total->weight;
	}
}

/* sign is 1 for what slow has more of, and -1 for what the others have. */
static struct top_excess compare(struct world world, const struct rank *slow, namer *name_of,
				 double sign)
{
	g_autoptr(keyed_set) sums = keyed_new(struct excess, ns);
	guint others = world.size - (slow != NULL);
	struct top_excess top = { 0 };

	for (guint i = 0; i < world.size; i++)
		add_rank(sums, world.ranks[i], name_of,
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
