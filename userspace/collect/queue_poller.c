#include "collect/queue_poller.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "doorbell_events.h"

#define LOOKS_MAX 65536
#define INDEX_WORDS ((QUEUE_READ_INDEX_OFFSET - QUEUE_WRITE_INDEX_OFFSET) / sizeof(uint64_t) + 1)

/* Without a descriptor it is a request to leave the queue of that id, or all and end. */
struct watch {
	int memory_fd;
	uint64_t queue;
	struct queue_look last;
};

struct queue_poller {
	GAsyncQueue *requests;
	GMutex lock; /* of looks */
	GArray *looks;
	uint32_t period_ns;
};

static void free_watch(void *data)
{
	struct watch *watch = data;

	close_fd(&watch->memory_fd);
	g_free(watch);
}

static void clear_poller(void *data)
{
	struct queue_poller *poller = data;

	g_async_queue_unref(poller->requests);
	g_mutex_clear(&poller->lock);
	g_array_unref(poller->looks);
}

static bool read_words(const struct watch *watch, uint64_t *words, size_t count)
{
	return pread(watch->memory_fd, words, count * sizeof(*words),
		     (off_t)(watch->queue + QUEUE_WRITE_INDEX_OFFSET)) ==
	       (ssize_t)(count * sizeof(*words));
}

static void look_at(struct queue_poller *poller, struct watch *watch)
{
	uint64_t words[INDEX_WORDS] = { 0 };
	const uint64_t *write_index = &words[0], *read_index = &words[INDEX_WORDS - 1];
	/* One read takes the write index first, which may then be the older of the two. */
	bool is_read = read_words(watch, words, INDEX_WORDS) &&
		       (*read_index <= *write_index || read_words(watch, words, 1));
	struct queue_look look =
		queue_look_at(&watch->last, is_read ? *read_index : watch->last.read_index,
			      *write_index, now_ns());
	bool is_kept = true;

	if (!is_read)
		look.state = QUEUE_GONE;
	if (queue_look_is_news(&watch->last, &look)) {
		g_mutex_lock(&poller->lock);
		if ((is_kept = poller->looks->len < LOOKS_MAX))
			g_array_append_val(poller->looks, look);
		g_mutex_unlock(&poller->lock);
	}
	if (is_kept)
		watch->last = look;
}

/* False if the thread is to end. */
static bool take_requests(struct queue_poller *poller, GHashTable *watches)
{
	struct watch *request;

	while ((request = g_hash_table_size(watches) ? g_async_queue_try_pop(poller->requests)
						     : g_async_queue_pop(poller->requests))) {
		void *id = GUINT_TO_POINTER(request->last.id);

		if (request->memory_fd >= 0) {
			g_hash_table_insert(watches, id, request);
			continue;
		}
		g_free(request);
		if (!id)
			return false;
		g_hash_table_remove(watches, id);
	}
	return true;
}

static void *poll_queues(void *data)
{
	struct queue_poller *poller = data;
	g_autoptr(GHashTable) watches = g_hash_table_new_full(NULL, NULL, NULL, free_watch);

	/* Neither slack nor a steady beat may bring the looks into step with the job. */
	prctl(PR_SET_TIMERSLACK, 1);
	while (take_requests(poller, watches)) {
		long pause_ns = poller->period_ns / 2 + g_random_int() % poller->period_ns;
		GHashTableIter each;
		struct watch *watch;

		g_hash_table_iter_init(&each, watches);
		while (g_hash_table_iter_next(&each, NULL, (void **)&watch))
			if (watch->last.state != QUEUE_GONE)
				look_at(poller, watch);
		nanosleep(&(struct timespec){ pause_ns / NS_PER_S, pause_ns % NS_PER_S }, NULL);
	}
	g_atomic_rc_box_release_full(poller, clear_poller);
	return NULL;
}

struct queue_poller *queue_poller_new(uint32_t period_ns)
{
	struct queue_poller *poller = g_atomic_rc_box_new0(struct queue_poller);

	poller->requests = g_async_queue_new();
	poller->looks = g_array_new(false, false, sizeof(struct queue_look));
	poller->period_ns = period_ns;
	g_mutex_init(&poller->lock);
	g_thread_unref(g_thread_new("rf-queues", poll_queues, g_atomic_rc_box_acquire(poller)));
	return poller;
}

static void ask(struct queue_poller *poller, struct watch request)
{
	g_async_queue_push(poller->requests, g_memdup2(&request, sizeof(request)));
}

void queue_poller_free(struct queue_poller *poller)
{
	queue_poller_leave(poller, 0);
	g_atomic_rc_box_release_full(poller, clear_poller);
}

int queue_poller_watch(struct queue_poller *poller, uint32_t id, int memory_fd, uint64_t queue)
{
	int copy = fcntl(memory_fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return -errno;
	ask(poller, (struct watch){ copy, queue, { .id = id } });
	return 0;
}

void queue_poller_leave(struct queue_poller *poller, uint32_t id)
{
	ask(poller, (struct watch){ .memory_fd = -1, .last.id = id });
}

void queue_poller_take(struct queue_poller *poller, GArray *looks)
{
	g_mutex_lock(&poller->lock);
	g_array_append_vals(looks, poller->looks->data, poller->looks->len);
	g_array_set_size(poller->looks, 0);
	g_mutex_unlock(&poller->lock);
}
