#include "collect/queue_sampler.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/kernel_module.h"
#include "collect/queue_poller.h"
#include "doorbell_events.h"

#define MODULE_HZ 5000
#define THREAD_HZ 1000
#define ENDLESS_DIVISOR 5
#define LOOKS_AT_ONCE 4096
#define TAKES_MAX 16

struct queue_sampler {
	GHashTable *ledgers; /* by id */
	GArray *looks;
	struct queue_poller *poller;
	int module_fd; /* open only while it has queues, so that the module can be unloaded */
	unsigned int module_watches, divisor;
	uint32_t last_id;
};

struct queue_sampler *queue_sampler_new(bool is_endless)
{
	struct queue_sampler *sampler = g_new0(struct queue_sampler, 1);

	sampler->ledgers = g_hash_table_new(NULL, NULL);
	sampler->looks = g_array_new(false, false, sizeof(struct queue_look));
	sampler->module_fd = -1;
	sampler->divisor = is_endless ? ENDLESS_DIVISOR : 1;
	return sampler;
}

void queue_sampler_free(struct queue_sampler *sampler)
{
	g_clear_pointer(&sampler->poller, queue_poller_free);
	close_fd(&sampler->module_fd);
	g_hash_table_unref(sampler->ledgers);
	g_array_unref(sampler->looks);
	g_free(sampler);
}

static void leave_module(struct queue_sampler *sampler, uint32_t id)
{
	ioctl(sampler->module_fd, MODULE_LEAVE_QUEUE, (unsigned long)id);
	if (!--sampler->module_watches)
		close_fd(&sampler->module_fd);
}

/* The module goes by pid. The descriptor reads only while that still has the same memory. */
static bool watch_by_module(struct queue_sampler *sampler, const struct queue_watch *watch,
			    int memory_fd)
{
	char byte;

	if (sampler->module_fd < 0 && (sampler->module_fd = kernel_module_open(NULL)) < 0)
		return false;
	sampler->module_watches++;
	if (!ioctl(sampler->module_fd, MODULE_WATCH_QUEUE, watch) &&
	    pread(memory_fd, &byte, 1, (off_t)watch->read_address) == 1)
		return true;
	leave_module(sampler, watch->id);
	return false;
}

int queue_sampler_watch(struct queue_sampler *sampler, pid_t pid, int memory_fd, uint64_t queue,
			struct queue_ledger *ledger, struct queue_sampling *sampling)
{
	struct queue_sampling way = { ++sampler->last_id, MODULE_HZ / sampler->divisor, true };
	struct queue_watch watch = { .read_address = queue + QUEUE_READ_INDEX_OFFSET,
				     .write_address = queue + QUEUE_WRITE_INDEX_OFFSET,
				     .id = way.id,
				     .pid = pid,
				     .period_ns = NS_PER_S / way.rate_hz };

	if (g_hash_table_size(sampler->ledgers) == QUEUE_WATCHES_MAX)
		return -ENOSPC;
	if (!watch_by_module(sampler, &watch, memory_fd)) {
		way = (struct queue_sampling){ way.id, THREAD_HZ / sampler->divisor, false };
		sampler->poller = sampler->poller ?: queue_poller_new(NS_PER_S / way.rate_hz);

		int code = queue_poller_watch(sampler->poller, way.id, memory_fd, queue);

		if (code)
			return code;
	}
	g_hash_table_insert(sampler->ledgers, GUINT_TO_POINTER(way.id), ledger);
	*sampling = way;
	return 0;
}

void queue_sampler_leave(struct queue_sampler *sampler, const struct queue_sampling *sampling)
{
	if (!g_hash_table_remove(sampler->ledgers, GUINT_TO_POINTER(sampling->id)))
		return;
	if (sampling->is_by_module)
		leave_module(sampler, sampling->id);
	else
		queue_poller_leave(sampler->poller, sampling->id);
}

bool queue_sampler_is_idle(const struct queue_sampler *sampler)
{
	return !g_hash_table_size(sampler->ledgers);
}

static void take_from_module(int fd, GArray *looks)
{
	for (int i = 0, count = LOOKS_AT_ONCE; i < TAKES_MAX && count == LOOKS_AT_ONCE; i++) {
		guint before = looks->len;

		g_array_set_size(looks, before + LOOKS_AT_ONCE);
		count = ioctl(fd, MODULE_TAKE_LOOKS,
			      &(struct queue_looks){
				      (uintptr_t)&g_array_index(looks, struct queue_look, before),
				      LOOKS_AT_ONCE });
		g_array_set_size(looks, before + MAX(count, 0));
	}
}

static void handle_look(void *context, const void *data, size_t size G_GNUC_UNUSED)
{
	const struct queue_sampler *sampler = context;
	const struct queue_look *look = data;
	struct queue_ledger *ledger =
		g_hash_table_lookup(sampler->ledgers, GUINT_TO_POINTER(look->id));

	if (ledger)
		queue_ledger_look(ledger, look);
}

void queue_sampler_drain(struct queue_sampler *sampler, struct timeline *timeline)
{
	GArray *looks = g_array_set_size(sampler->looks, 0);

	if (sampler->module_fd >= 0)
		take_from_module(sampler->module_fd, looks);
	if (sampler->poller)
		queue_poller_take(sampler->poller, looks);
	for (guint i = 0; i < looks->len; i++) {
		const struct queue_look *look = &g_array_index(looks, struct queue_look, i);

		timeline_add(timeline, look->time_ns, handle_look, sampler, look, sizeof(*look));
	}
}
