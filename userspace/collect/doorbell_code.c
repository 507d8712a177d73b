#include "collect/doorbell_code.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "collect/binaries.h"
#include "collect/doorbell_uri.h"

#define COPY_BYTES_MAX (256U << 20)
#define COPY_STEP_BYTES (1U << 20)

struct waiter {
	void (*handler)(void *context);
	void *context;
};

struct code_object {
	char *uri;
	uint64_t bias;
	uint32_t unloads;
	bool is_mapped;	 /* as part of a program or library, and so never another under its name */
	GArray *waiters; /* NULL once it has been read */
	GVariant *listing;   /* NULL if that failed */
	GHashTable *kernels; /* those that were asked for, by address */
};

/* Its descriptors are its own, since it may outlast the process and the source. */
struct fetch {
	struct task task;
	struct code_object *object;
	struct doorbell_subject subject;
	struct code_uri uri;
	struct binary *binary; /* if it is mapped */
	uint64_t code_list;
	int64_t seen_real_ns;
	GVariant *listing;
};

static bool read_memory(const struct fetch *fetch, uint64_t address, void *bytes, size_t size)
{
	return pread(fetch->subject.memory_fd, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool lies_over(const struct fetch *fetch, uint64_t uri_address)
{
	char text[CODE_URI_BYTES] = "";
	struct code_uri other;

	if (pread(fetch->subject.memory_fd, text, sizeof(text) - 1, (off_t)uri_address) <= 0)
		return true;
	if (!doorbell_uri_parse(text, &other))
		return false;

	g_autofree char *path = other.path;

	return !path && other.start < fetch->uri.end && fetch->uri.start < other.end;
}

/*
 * The bytes are the program's own, and it may have put its next code object in their place. That
 * one is then later in the loader's list, or else has been unloaded.
 */
static bool is_still_the_object(const struct fetch *fetch)
{
	struct doorbell_process state;
	struct code_link link = { 0 };
	bool is_listed = false;

	if (!read_memory(fetch, fetch->code_list + CODE_LIST_FIRST_OFFSET, &link.next,
			 sizeof(link.next)))
		return false;
	for (int i = 0; link.next; i++) {
		if (i == CODE_OBJECTS_MAX || !read_memory(fetch, link.next, &link, sizeof(link)) ||
		    (is_listed && lies_over(fetch, link.uri)))
			return false;
		is_listed |= link.bias == fetch->object->bias;
	}
	return is_listed &&
	       !bpf_map_lookup_elem(fetch->subject.states_fd, &fetch->subject.pid, &state) &&
	       state.admitted_ns == fetch->subject.admitted_ns &&
	       state.unloads == fetch->object->unloads;
}

static int copy_from_memory(const struct fetch *fetch)
{
	cleanup(close_fd) int fd = memfd_create("code object", MFD_CLOEXEC);
	g_autofree char *bytes = g_malloc(COPY_STEP_BYTES);

	if (fd < 0 || fetch->uri.end - fetch->uri.start > COPY_BYTES_MAX)
		return -1;
	for (uint64_t at = fetch->uri.start; at < fetch->uri.end; at += COPY_STEP_BYTES) {
		size_t size = MIN(fetch->uri.end - at, COPY_STEP_BYTES);

		if (!read_memory(fetch, at, bytes, size) || write(fd, bytes, size) != (ssize_t)size)
			return -1;
	}
	return is_still_the_object(fetch) ? take_fd(&fd) : -1;
}

/* A file that has changed since the launch is no longer what was loaded. */
static int open_file(const struct fetch *fetch)
{
	const struct doorbell_subject *subject = &fetch->subject;
	g_autofree char *inside = g_strdup_printf("/proc/%d/root%s", subject->pid, fetch->uri.path);
	struct stat status;
	int fd = -1;

	identity_borrow(subject->owner);

	cleanup(close_fd) int place =
		open(subject->has_own_root ? inside : fetch->uri.path, O_PATH | O_CLOEXEC);

	if (place >= 0 && !fstat(place, &status) && S_ISREG(status.st_mode) &&
	    status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec <= fetch->seen_real_ns)
		fd = descriptor_open_for_reading(place, subject->pid);
	identity_return();
	return fd;
}

static void run_fetch(struct task *task, struct worker *worker)
{
	struct fetch *fetch = (struct fetch *)task;
	const struct code_uri *uri = &fetch->uri;
	cleanup(close_fd) int fd = fetch->binary ? -1
				   : uri->path	 ? open_file(fetch)
						 : copy_from_memory(fetch);
	struct binary_file file = { .fd = fetch->binary ? fetch->binary->file.fd : fd,
				    .path = uri->path ?: "",
				    .root_fd = -1,
				    .owner = fetch->subject.owner };
	uint64_t start = uri->path ? uri->start : 0;
	struct error err;

	if (file.fd >= 0)
		worker_read_amd_kernels(worker, &file, start, start + (uri->end - uri->start),
					&fetch->listing, &err);
	if (fetch->binary && binary_was_overwritten(fetch->binary))
		g_clear_pointer(&fetch->listing, g_variant_unref);
}

static void finish_fetch(struct task *task)
{
	g_autofree struct fetch *fetch = (struct fetch *)task;
	g_autoptr(GArray) waiters = g_steal_pointer(&fetch->object->waiters);

	fetch->object->listing = fetch->listing;
	for (guint i = 0; i < waiters->len; i++) {
		struct waiter waiter = g_array_index(waiters, struct waiter, i);

		waiter.handler(waiter.context);
	}
	code_object_unref(fetch->object);
	g_clear_pointer(&fetch->binary, binary_unref);
	close_fd(&fetch->subject.memory_fd);
	close_fd(&fetch->subject.states_fd);
	g_free(fetch->uri.path);
}

/* It is then the very file, whatever has become of its name. */
static struct binary *find_mapped(const struct address_space *space, const char *path)
{
	for (size_t i = 0; path && i < space->mappings->len; i++) {
		struct binary *binary = address_space_at(space, i)->binary;

		if (strcmp(binary->path, path) != 0)
			continue;
		binary_need_file(binary);
		if (binary->file.fd >= 0)
			return binary_ref(binary);
	}
	return NULL;
}

static void free_kernel(void *data)
{
	struct amd_listed_kernel *kernel = data;

	g_free(kernel->name);
	g_free(kernel);
}

struct code_object *code_object_fetch(const struct doorbell_subject *subject,
				      const struct address_space *space,
				      const struct kernel_event *event)
{
	struct code_uri uri;

	if (!doorbell_uri_parse(event->uri, &uri))
		return NULL;

	struct code_object *object = g_rc_box_new0(struct code_object);
	struct fetch *fetch = g_new(struct fetch, 1);

	*fetch = (struct fetch){
		.task = { .run = run_fetch, .finish = finish_fetch, .is_urgent = true },
		.object = code_object_ref(object),
		.subject = *subject,
		.uri = uri,
		.binary = find_mapped(space, uri.path),
		.code_list = event->code_list,
		.seen_real_ns = real_now_ns() - (int64_t)(now_ns() - event->header.time_ns),
	};
	fetch->subject.memory_fd = uri.path ? -1 : fcntl(subject->memory_fd, F_DUPFD_CLOEXEC, 0);
	fetch->subject.states_fd = uri.path ? -1 : fcntl(subject->states_fd, F_DUPFD_CLOEXEC, 0);
	*object = (struct code_object){
		.uri = g_strdup(event->uri),
		.bias = event->bias,
		.unloads = event->unloads,
		.is_mapped = fetch->binary,
		.waiters = g_array_new(false, false, sizeof(struct waiter)),
		.kernels = g_hash_table_new_full(NULL, NULL, NULL, free_kernel),
	};
	lane_submit(subject->recording->binaries->lanes[LANE_QUICK], &fetch->task);
	return object;
}

struct code_object *code_object_ref(struct code_object *object)
{
	return object ? g_rc_box_acquire(object) : NULL;
}

static void clear_object(void *data)
{
	struct code_object *object = data;

	g_free(object->uri);
	g_clear_pointer(&object->listing, g_variant_unref);
	g_hash_table_unref(object->kernels);
}

void code_object_unref(struct code_object *object)
{
	if (object)
		g_rc_box_release_full(object, clear_object);
}

bool code_object_holds(const struct code_object *object, const struct kernel_event *event)
{
	return object && object->bias == event->bias && !strcmp(object->uri, event->uri) &&
	       (object->is_mapped || object->unloads == event->unloads);
}

void code_object_await(struct code_object *object, void (*handler)(void *context), void *context)
{
	if (object && object->waiters)
		g_array_append_vals(object->waiters, &(struct waiter){ handler, context }, 1);
	else
		handler(context);
}

const struct amd_listed_kernel *code_object_kernel(struct code_object *object,
						   uint64_t kernel_object)
{
	if (!object || !object->listing)
		return NULL;

	struct amd_listed_kernel *kernel =
		g_hash_table_lookup(object->kernels, GSIZE_TO_POINTER(kernel_object));
	struct amd_listed_kernel found;

	if (!kernel && amd_listing_find(object->listing, kernel_object - object->bias, &found))
		g_hash_table_insert(object->kernels, GSIZE_TO_POINTER(kernel_object),
				    kernel = g_memdup2(&found, sizeof(found)));
	return kernel;
}
