#include "store/appender.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "store/log.h"
#include "store/writer.h"

#define STALL_US (STORE_STALL_SECONDS * G_TIME_SPAN_SECOND)
#define POLL_US (100 * G_TIME_SPAN_MILLISECOND)

/* Counts its two users, since the thread may have to be left behind. */
struct appender {
	pthread_t thread;
	atomic_size_t weight;
	_Atomic int64_t sync_pause_us;
	_Atomic int64_t waiting_since_us; /* for the disk; 0 when not */

	GMutex lock; /* for this group; never held while waiting for the disk */
	GCond changed;
	GQueue incoming;
	bool is_finishing, has_finished;
	int trouble;

	/* The thread's own. */
	int fd;
	GQueue unwritten;
	uint64_t log_size;
	int64_t last_block, synced_us;
	bool has_shortfall;
};

static void clear_appender(void *pointer)
{
	struct appender *appender = pointer;

	g_mutex_clear(&appender->lock);
	g_cond_clear(&appender->changed);
}

static void note_wait_for_disk(struct appender *appender)
{
	appender->waiting_since_us = g_get_monotonic_time();
}

static void encode_all(struct appender *appender, GQueue *segments)
{
	struct segment *segment;

	while ((segment = g_queue_pop_head(segments))) {
		size_t raw_weight = segment_weight(segment);

		segment_encode(segment, &appender->last_block);
		appender->weight += segment_weight(segment) - raw_weight;
		g_queue_push_tail(&appender->unwritten, segment);
	}
}

static int write_segment(int fd, const struct segment *segment, uint64_t *log_size)
{
	size_t size;
	const void *data = g_bytes_get_data(segment->encoded, &size);
	int status = log_write_at(fd, data, size, *log_size);

	if (!status)
		*log_size += size;
	return status;
}

static int sync_log(int fd)
{
	/* EINVAL: the file system has no such operation. */
	return fdatasync(fd) && errno != EINVAL ? -errno : 0;
}

/* A segment counts as written once it is synced: NFS reports a full disk no sooner. */
static int append_unwritten(struct appender *appender, bool is_last)
{
	uint64_t size = appender->log_size;
	size_t count = 0;
	int status = 0;

	for (GList *link = appender->unwritten.head; link && !status; link = link->next) {
		note_wait_for_disk(appender);
		status = write_segment(appender->fd, link->data, &size);
		count += !status;
	}
	note_wait_for_disk(appender);

	bool is_due = is_last ||
		      appender->waiting_since_us >= appender->synced_us + appender->sync_pause_us;
	int sync_status = count && is_due ? sync_log(appender->fd) : 0;

	if (is_due)
		appender->synced_us = appender->waiting_since_us;
	if (sync_status)
		return sync_status;
	appender->log_size = size;
	while (count--) {
		struct segment *segment = g_queue_pop_head(&appender->unwritten);

		appender->weight -= segment_weight(segment);
		segment_free(segment);
	}
	return status;
}

/* Should this fail too, the log still shows that it ends early. */
static void mark_shortfall(struct appender *appender, int trouble)
{
	struct log_shortfall shortfall = {
		.log_size = appender->log_size,
		.start_ns = INT64_MAX,
		.error_number = -trouble,
	};

	for (GList *link = appender->unwritten.head; link; link = link->next) {
		const struct tally *tally = &((struct segment *)link->data)->at_stake;

		shortfall.start_ns = MIN(shortfall.start_ns, tally->first_ns);
		shortfall.samples += tally->samples;
		shortfall.gpu_events += tally->gpu_events;
	}
	note_wait_for_disk(appender);
	/* Half a segment is of no use, and readers step over it if it has to stay. */
	G_GNUC_UNUSED int ignored = ftruncate(appender->fd, appender->log_size);

	if (!log_write_shortfall(appender->fd, &shortfall))
		sync_log(appender->fd);
	appender->has_shortfall = trouble != 0;
}

/* Returns whether more may follow. */
static bool take_incoming(struct appender *appender, GQueue *segments)
{
	g_mutex_lock(&appender->lock);
	while (!appender->incoming.length && !appender->is_finishing)
		g_cond_wait(&appender->changed, &appender->lock);
	*segments = appender->incoming;
	g_queue_init(&appender->incoming);

	bool goes_on = !appender->is_finishing;

	g_mutex_unlock(&appender->lock);
	return goes_on;
}

static void publish(struct appender *appender, int trouble, bool has_finished)
{
	g_mutex_lock(&appender->lock);
	appender->waiting_since_us = 0;
	appender->trouble = trouble;
	appender->has_finished = has_finished;
	g_cond_broadcast(&appender->changed);
	g_mutex_unlock(&appender->lock);
}

static void *append_until_finished(void *argument)
{
	struct appender *appender = argument;

	pthread_setname_np(pthread_self(), "rf-store");
	for (bool goes_on = true; goes_on;) {
		GQueue segments;

		goes_on = take_incoming(appender, &segments);
		encode_all(appender, &segments);

		int trouble = append_unwritten(appender, !goes_on);

		if (trouble || appender->has_shortfall)
			mark_shortfall(appender, trouble);
		if (!goes_on)
			close(appender->fd);
		publish(appender, trouble, !goes_on);
	}
	g_queue_clear_full(&appender->unwritten, segment_free);
	g_atomic_rc_box_release_full(appender, clear_appender);
	return NULL;
}

/* The thread takes no signal: neither the caller's, nor SIGXFSZ when the log outgrows a limit. */
static int start_thread(struct appender *appender)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int status = -pthread_create(&appender->thread, NULL, append_until_finished,
				     g_atomic_rc_box_acquire(appender));

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (status)
		g_atomic_rc_box_release(appender);
	return status;
}

int appender_start(int fd, struct segment *first, struct appender **appender)
{
	struct appender *started = g_atomic_rc_box_new0(struct appender);

	g_mutex_init(&started->lock);
	g_cond_init(&started->changed);
	started->fd = fd;
	started->log_size = LOG_HEADER_SIZE;
	segment_encode(first, &started->last_block);

	int status = log_write_header(fd);

	if (!status)
		status = write_segment(fd, first, &started->log_size);
	segment_free(first);
	if (!status)
		status = start_thread(started);
	if (status)
		g_atomic_rc_box_release_full(started, clear_appender);
	else
		*appender = started;
	return status;
}

void appender_add(struct appender *appender, struct segment *segment)
{
	g_mutex_lock(&appender->lock);
	appender->weight += segment_weight(segment);
	g_queue_push_tail(&appender->incoming, segment);
	g_cond_broadcast(&appender->changed);
	g_mutex_unlock(&appender->lock);
}

void appender_sync_every(struct appender *appender, unsigned int seconds)
{
	appender->sync_pause_us = seconds * G_TIME_SPAN_SECOND;
}

size_t appender_weight(const struct appender *appender)
{
	return atomic_load_explicit(&appender->weight, memory_order_relaxed);
}

static bool is_stalled(const struct appender *appender)
{
	int64_t since_us = appender->waiting_since_us;

	return since_us && g_get_monotonic_time() - since_us >= STALL_US;
}

int appender_trouble(struct appender *appender)
{
	g_mutex_lock(&appender->lock);

	int trouble = is_stalled(appender) ? -ETIMEDOUT : appender->trouble;

	g_mutex_unlock(&appender->lock);
	return trouble;
}

int appender_finish(struct appender *appender)
{
	g_mutex_lock(&appender->lock);
	appender->is_finishing = true;
	g_cond_broadcast(&appender->changed);
	do
		g_cond_wait_until(&appender->changed, &appender->lock,
				  g_get_monotonic_time() + POLL_US);
	while (!appender->has_finished && !is_stalled(appender));

	bool has_finished = appender->has_finished;
	int trouble = has_finished ? appender->trouble : -ETIMEDOUT;

	g_mutex_unlock(&appender->lock);
	if (has_finished)
		pthread_join(appender->thread, NULL);
	else
		pthread_detach(appender->thread);
	g_atomic_rc_box_release_full(appender, clear_appender);
	return trouble;
}
