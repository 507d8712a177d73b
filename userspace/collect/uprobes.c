#include "collect/uprobes.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/close_range.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/uprobe_events.h"
#include "collect/uprobe_links.h"

#define LINKED_PROGRAM "on_linked_probe"
#define TRACED_PROGRAM "on_traced_probe"
#define COOKIE_MAP "traced_cookies"
#define CLOSERS_MAX 256
#define CLOSER_STACK_BYTES (256 << 10)

/* A trace event, and how many placements use it. */
struct shared_event {
	struct uprobe_event *event;
	unsigned int users;
};

struct placement {
	uint32_t process, set_id;
	int fd;
};

/* A request without a set is one to remove. */
struct uprobes {
	GThread *thread;
	GAsyncQueue *requests, *answers;
	bool is_stopping;
	int program_fd, cookies_fd; /* the latter is -1 with uprobe_multi links */

	/* Only the thread touches these. */
	int refusal, tracefs;
	GArray *placements;
	GHashTable *events; /* by the set's id */
};

static struct uprobe_request end_of_work;

struct batch {
	const GPtrArray *items;
	GDestroyNotify release;
	unsigned int next;
};

static void *release_items(void *data)
{
	struct batch *batch = data;
	unsigned int i;

	while ((i = __atomic_fetch_add(&batch->next, 1, __ATOMIC_RELAXED)) < batch->items->len)
		batch->release(batch->items->pdata[i]);
	return NULL;
}

/* Each waits for an RCU grace period, and side by side they wait for the same one. */
static void release_at_once(const GPtrArray *items, GDestroyNotify release)
{
	struct batch batch = { items, release, 0 };
	pthread_t closers[CLOSERS_MAX];
	pthread_attr_t small;
	unsigned int count = 0;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, CLOSER_STACK_BYTES);
	while (count + 1 < MIN(items->len, CLOSERS_MAX) &&
	       !pthread_create(&closers[count], &small, release_items, &batch))
		count++;
	pthread_attr_destroy(&small);
	release_items(&batch);
	while (count)
		pthread_join(closers[--count], NULL);
}

static void close_item(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

static gboolean take_if_unused(void *set_id G_GNUC_UNUSED, void *value, void *unused_events)
{
	const struct shared_event *shared = value;

	if (!shared->users)
		g_ptr_array_add(unused_events, shared->event);
	return !shared->users;
}

/* Empties processes, which is NULL for all. */
static void remove_probes(struct uprobes *uprobes, GHashTable *processes)
{
	g_autoptr(GPtrArray) fds = g_ptr_array_new();
	g_autoptr(GPtrArray) events = g_ptr_array_new();

	for (guint i = uprobes->placements->len; i-- > 0;) {
		struct placement placement =
			g_array_index(uprobes->placements, struct placement, i);
		struct shared_event *shared =
			g_hash_table_lookup(uprobes->events, GUINT_TO_POINTER(placement.set_id));

		if (processes &&
		    !g_hash_table_contains(processes, GUINT_TO_POINTER(placement.process)))
			continue;
		g_ptr_array_add(fds, GINT_TO_POINTER(placement.fd));
		g_array_remove_index_fast(uprobes->placements, i);
		if (shared)
			shared->users--;
	}
	if (processes)
		g_hash_table_remove_all(processes);
	release_at_once(fds, close_item);
	g_hash_table_foreach_remove(uprobes->events, take_if_unused, events);
	release_at_once(events, (GDestroyNotify)uprobe_event_free);
}

static int open_traced(struct uprobes *uprobes, const struct uprobe_request *request)
{
	void *key = GUINT_TO_POINTER(request->set->id);
	struct shared_event *shared = g_hash_table_lookup(uprobes->events, key);

	if (!shared) {
		struct shared_event fresh = { 0 };
		int code = uprobe_event_define(uprobes->tracefs, uprobes->program_fd,
					       uprobes->cookies_fd, request->set, &fresh.event);

		if (code)
			return code;
		shared = g_memdup2(&fresh, sizeof(fresh));
		g_hash_table_insert(uprobes->events, key, shared);
	}

	int fd = uprobe_event_open(shared->event, request->pid);

	shared->users += fd >= 0;
	return fd;
}

static int place(struct uprobes *uprobes, const struct uprobe_request *request)
{
	if (__atomic_load_n(&uprobes->is_stopping, __ATOMIC_RELAXED))
		return -ECANCELED;
	if (uprobes->refusal)
		return uprobes->refusal;

	int fd = uprobes->cookies_fd < 0
			 ? uprobe_link_open(uprobes->program_fd, request->set, request->pid)
			 : open_traced(uprobes, request);
	struct placement placement = { request->process, request->set->id, fd };

	if (fd < 0)
		return fd;
	g_array_append_val(uprobes->placements, placement);
	return 0;
}

/*
 * With a table of descriptors to itself, this thread takes none from the rest of the collector, and
 * a worker that is being started holds no copy that would keep a probe in place. /proc/self/fd goes
 * on showing the collector's table.
 */
static int take_own_descriptors(const struct uprobes *uprobes)
{
	int last_kept = MAX(uprobes->program_fd, uprobes->cookies_fd);

	if (syscall(SYS_close_range, last_kept + 1, ~0U, CLOSE_RANGE_UNSHARE))
		return -errno;
	for (int fd = STDERR_FILENO + 1; fd < last_kept; fd++)
		if (fd != uprobes->program_fd && fd != uprobes->cookies_fd)
			close(fd);
	return 0;
}

static void *serve(void *data)
{
	struct uprobes *uprobes = data;
	g_autoptr(GHashTable) ended = g_hash_table_new(NULL, NULL);
	struct uprobe_request *request;

	uprobes->refusal = take_own_descriptors(uprobes);
	if (!uprobes->refusal && uprobes->cookies_fd >= 0)
		uprobes->refusal = MIN(uprobes->tracefs = uprobe_events_open(), 0);
	while ((request = g_async_queue_pop(uprobes->requests)) != &end_of_work) {
		bool follows_removal =
			g_hash_table_contains(ended, GUINT_TO_POINTER(request->process));

		if (request->set && follows_removal)
			remove_probes(uprobes, ended);
		if (request->set) {
			request->code = place(uprobes, request);
			request->placed_ns = now_ns();
			g_async_queue_push(uprobes->answers, request);
		} else {
			g_hash_table_add(ended, GUINT_TO_POINTER(request->process));
			g_free(request);
		}
		/* Launches are missed while a placement waits, and none while a removal does. */
		if (g_hash_table_size(ended) && !g_async_queue_length(uprobes->requests))
			remove_probes(uprobes, ended);
	}
	remove_probes(uprobes, NULL);
	return NULL;
}

void uprobes_prepare(struct bpf_object *object)
{
	struct bpf_program *linked = bpf_object__find_program_by_name(object, LINKED_PROGRAM);
	bool has_links = uprobe_links_work();

	bpf_program__set_autoload(linked, has_links);
	bpf_program__set_expected_attach_type(linked, UPROBE_LINK_ATTACH_TYPE);
	bpf_program__set_autoload(bpf_object__find_program_by_name(object, TRACED_PROGRAM),
				  !has_links);
	bpf_map__set_autocreate(bpf_object__find_map_by_name(object, COOKIE_MAP), !has_links);
}

struct uprobes *uprobes_new(const struct bpf_object *object)
{
	const struct bpf_program *linked = bpf_object__find_program_by_name(object, LINKED_PROGRAM);
	bool has_links = bpf_program__autoload(linked);
	struct uprobes *uprobes = g_new0(struct uprobes, 1);

	uprobes->requests = g_async_queue_new();
	uprobes->answers = g_async_queue_new_full(g_free);
	uprobes->program_fd = bpf_program__fd(
		has_links ? linked : bpf_object__find_program_by_name(object, TRACED_PROGRAM));
	uprobes->cookies_fd = has_links ? -1 : bpf_object__find_map_fd_by_name(object, COOKIE_MAP);
	uprobes->placements = g_array_new(false, false, sizeof(struct placement));
	uprobes->events = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	uprobes->thread = g_thread_new("rf-uprobes", serve, uprobes);
	return uprobes;
}

void uprobes_place(struct uprobes *uprobes, struct uprobe_request request)
{
	g_async_queue_push(uprobes->requests, g_memdup2(&request, sizeof(request)));
}

bool uprobes_next_answer(struct uprobes *uprobes, struct uprobe_request *answer)
{
	g_autofree struct uprobe_request *request = g_async_queue_try_pop(uprobes->answers);

	if (request)
		*answer = *request;
	return request;
}

void uprobes_remove(struct uprobes *uprobes, uint32_t process)
{
	if (!uprobes->is_stopping)
		uprobes_place(uprobes, (struct uprobe_request){ .process = process });
}

void uprobes_stop(struct uprobes *uprobes)
{
	if (__atomic_exchange_n(&uprobes->is_stopping, true, __ATOMIC_RELAXED))
		return;
	g_async_queue_push(uprobes->requests, &end_of_work);
	g_thread_join(uprobes->thread);
}

void uprobes_free(struct uprobes *uprobes)
{
	g_async_queue_unref(uprobes->requests);
	g_async_queue_unref(uprobes->answers);
	g_array_unref(uprobes->placements);
	g_hash_table_unref(uprobes->events);
	g_free(uprobes);
}

const char *uprobes_refusal_text(int code)
{
	if (code == -EMFILE)
		return "there were too few descriptors, of which each process takes about two; "
		       "raise ulimit -Hn";
	if (code == -EACCES || code == -EPERM)
		return "without uprobe_multi the kernel gives uprobes only to root; use sudo";
	if (code == -EROFS)
		return "without uprobe_multi they need tracefs, which is read-only here; remount "
		       "it";
	if (code == -ENOENT || code == -ENODEV)
		return "the kernel has neither uprobe_multi nor tracefs with uprobe events";
	return g_strerror(-code);
}
