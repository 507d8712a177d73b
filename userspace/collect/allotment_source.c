#include "collect/allotment_source.h"

#include <sched.h>

#include "analyze/rank_list.h"
#include "base/clock.h"
#include "process/cgroup.h"
#include "process/procfs.h"

/* A launcher has bound it by then, and most short commands are gone. */
#define SETTLING_NS (NS_PER_S / 2)
#define CPUS_MAX 8192

struct allotment_source {
	struct source source;
	struct recording *recording;
	uint64_t read_until_ns; /* the programs that began before it have been read */
};

static char *list_cpus(pid_t pid)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct rank_range));
	cpu_set_t set[CPUS_MAX / CPU_SETSIZE];

	if (sched_getaffinity(pid, sizeof(set), set))
		return NULL;
	for (int cpu = 0; cpu < CPUS_MAX; cpu++)
		if (CPU_ISSET_S(cpu, sizeof(set), set))
			rank_list_append(list, cpu);
	return rank_list_format(list, CPUS_MAX);
}

static void put_allotment(struct recording *recording, const struct process *process)
{
	g_autofree char *cpus = list_cpus(process->pid);

	if (cpus)
		store_put_allotment(
			recording->store,
			&(struct allotment_row){ process->id, cpus,
						 cgroup_memory_limit(process->pid) ?: STORE_NONE,
						 process->role->gpus ?: STORE_NONE });
}

static void drain(struct source *base G_GNUC_UNUSED, struct timeline *timeline G_GNUC_UNUSED)
{
}

static void account(struct source *base)
{
	struct allotment_source *source = (struct allotment_source *)base;
	const GPtrArray *current = source->recording->processes->current;
	uint64_t until_ns = now_ns() - SETTLING_NS;

	for (guint i = 0; i < current->len; i++) {
		const struct process *process = current->pdata[i];

		if (process->role && process->role->job && !process->forget_ns &&
		    !process->is_left_out && process->epoch >= source->read_until_ns &&
		    process->epoch < until_ns)
			put_allotment(source->recording, process);
	}
	/* A program that began just now may not have been heard of yet. */
	source->read_until_ns = until_ns - NS_PER_S;
}

static void restate(struct source *base, uint64_t time_ns G_GNUC_UNUSED)
{
	((struct allotment_source *)base)->read_until_ns = 0;
	account(base);
}

static void close_source(struct source *base)
{
	g_free(base);
}

struct source *allotment_source_open(const struct source_parts *parts)
{
	struct allotment_source source = { { .wake_fd = -1,
					     .drain = drain,
					     .account = account,
					     .restate = restate,
					     .close = close_source },
					   parts->recording,
					   0 };

	return procfs_is_ours() ? g_memdup2(&source, sizeof(source)) : NULL;
}
