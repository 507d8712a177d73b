#include "analyze/read_ahead.h"

#include <pthread.h>
#include <sched.h>

/* More would only wait for the one thread that merges. */
#define MAX_THREADS 6
#define MAX_WAITING (MAX_THREADS + 2)

struct slot {
	bool is_ready;
	int code;
	struct node_rows rows;
	struct error err;
};

struct read_ahead {
	GPtrArray *files;
	const struct profile *profile;
	pthread_t threads[MAX_THREADS];
	guint thread_count;
	GMutex lock;
	GCond changed;
	guint begun, taken, end;	/* positions in files */
	struct slot slots[MAX_WAITING]; /* a ring */
};

static void *read_files(void *context)
{
	struct read_ahead *ahead = context;

	g_mutex_lock(&ahead->lock);
	while (ahead->begun < ahead->end) {
		if (ahead->begun - ahead->taken >= ahead->thread_count + 2) {
			g_cond_wait(&ahead->changed, &ahead->lock);
			continue;
		}

		struct slot *slot = &ahead->slots[ahead->begun % MAX_WAITING];
		const struct store_file *file = ahead->files->pdata[ahead->begun++];

		g_mutex_unlock(&ahead->lock);
		slot->code = node_rows_read(&slot->rows, file, ahead->profile, &slot->err);
		g_mutex_lock(&ahead->lock);
		slot->is_ready = true;
		g_cond_broadcast(&ahead->changed);
	}
	g_mutex_unlock(&ahead->lock);
	return NULL;
}

static guint usable_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_THREADS : CPU_COUNT(&cpus);
}

struct read_ahead *read_ahead_new(GPtrArray *files, const struct profile *profile)
{
	struct read_ahead *ahead = g_new0(struct read_ahead, 1);
	guint wanted = files->len < 2 ? 0 : MIN(MIN(usable_cpus(), files->len), MAX_THREADS);

	ahead->files = files;
	ahead->profile = profile;
	ahead->end = files->len;
	g_mutex_init(&ahead->lock);
	g_cond_init(&ahead->changed);
	/* A login node may refuse threads, and then the caller reads by itself. */
	g_mutex_lock(&ahead->lock);
	while (ahead->thread_count < wanted &&
	       !pthread_create(&ahead->threads[ahead->thread_count], NULL, read_files, ahead))
		ahead->thread_count++;
	g_mutex_unlock(&ahead->lock);
	return ahead;
}

void read_ahead_free(struct read_ahead *ahead)
{
	g_mutex_lock(&ahead->lock);
	ahead->end = 0;
	g_cond_broadcast(&ahead->changed);
	g_mutex_unlock(&ahead->lock);
	for (guint i = 0; i < ahead->thread_count; i++)
		pthread_join(ahead->threads[i], NULL);
	for (guint i = 0; i < MAX_WAITING; i++)
		node_rows_release(&ahead->slots[i].rows);
	g_cond_clear(&ahead->changed);
	g_mutex_clear(&ahead->lock);
	g_ptr_array_unref(ahead->files);
	g_free(ahead);
}

int read_ahead_take(struct read_ahead *ahead, const struct store_file *file, struct node_rows *rows,
		    struct error *err)
{
	if (!ahead->thread_count || ahead->taken == ahead->files->len ||
	    file != ahead->files->pdata[ahead->taken])
		return node_rows_read(rows, file, ahead->profile, err);

	struct slot *slot = &ahead->slots[ahead->taken % MAX_WAITING];

	g_mutex_lock(&ahead->lock);
	while (!slot->is_ready)
		g_cond_wait(&ahead->changed, &ahead->lock);

	int code = slot->code ? fail(err, slot->code, "%s", slot->err.text) : 0;

	*rows = slot->rows;
	*slot = (struct slot){ 0 };
	ahead->taken++;
	g_cond_broadcast(&ahead->changed);
	g_mutex_unlock(&ahead->lock);
	return code;
}
