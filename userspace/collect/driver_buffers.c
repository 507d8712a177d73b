#include "collect/driver_buffers.h"

#include "collect/driver_sysfs.h"
#include "collect/memory_books.h"

/* amdgpu's event names its own structure, within which DRM's lies. None is smaller than this. */
#define OBJECT_HEAD_BYTES 256
#define OWNERS_MAX (1U << 20)

struct owner {
	uint32_t process;
	pid_t pid;
};

struct driver_buffers {
	struct recording *recording;
	GTree *owners;	       /* by the object's address */
	GHashTable *is_untold; /* by device number; 1 for no, and 2 for yes */
};

static int compare_addresses(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

/* DRM's own code tells of every driver's buffers, and those of the other two are told twice. */
static bool has_no_event_of_its_own(struct driver_buffers *buffers, uint32_t device)
{
	void *known = g_hash_table_lookup(buffers->is_untold, GUINT_TO_POINTER(device));

	if (!known) {
		struct job_device found =
			job_device_find(kernel_major(device), kernel_minor(device));

		known = GINT_TO_POINTER(1 + !found.tells_of_buffers);
		g_hash_table_insert(buffers->is_untold, GUINT_TO_POINTER(device), known);
		g_free(found.name);
	}
	return GPOINTER_TO_INT(known) == 2;
}

static void on_buffer(void *context, const struct stack_event *event)
{
	struct driver_buffers *buffers = context;
	const struct memory_event *detail = event->detail;
	struct owner owner = { event->process->id, event->process->pid };

	if (detail->is_from_core && !has_no_event_of_its_own(buffers, detail->device))
		return;
	if (detail->device && g_tree_nnodes(buffers->owners) >= (int)OWNERS_MAX) {
		recording_count_loss(buffers->recording, owner.process, LOSS_MEMORY_UNTRACKED, 1);
		return;
	}
	if (detail->device)
		g_tree_insert(buffers->owners, GSIZE_TO_POINTER(detail->address),
			      g_memdup2(&owner, sizeof(owner)));
	memory_books_enter_event(buffers->recording->memory, event, MEMORY_DRIVER_BUFFER);
}

void driver_buffers_end(struct driver_buffers *buffers, const struct driver_event *event)
{
	GTreeNode *node = g_tree_lower_bound(
		buffers->owners, GSIZE_TO_POINTER(event->fence - (OBJECT_HEAD_BYTES - 1)));
	void *address = node ? g_tree_node_key(node) : NULL;

	if (!node || (uintptr_t)address > event->fence)
		return;

	const struct owner *owner = g_tree_node_value(node);
	struct process *process = process_find_living(buffers->recording->processes, owner->pid);

	if (process && process->id == owner->process)
		memory_books_enter(buffers->recording->memory, process,
				   (struct memory_change){ .time_ns = event->time_ns,
							   .address = (uintptr_t)address,
							   .action = MEMORY_FREE,
							   .kind = MEMORY_DRIVER_BUFFER },
				   NULL);
	g_tree_remove(buffers->owners, address);
}

struct driver_buffers *driver_buffers_new(struct recording *recording)
{
	struct driver_buffers *buffers = g_new(struct driver_buffers, 1);

	*buffers = (struct driver_buffers){ recording,
					    g_tree_new_full(compare_addresses, NULL, NULL, g_free),
					    g_hash_table_new(NULL, NULL) };
	recording_listen(recording, EVENT_BUFFER,
			 (struct stack_listener){ on_buffer, buffers, LOSS_MEMORY_EVENTS });
	return buffers;
}

void driver_buffers_free(struct driver_buffers *buffers)
{
	g_tree_unref(buffers->owners);
	g_hash_table_unref(buffers->is_untold);
	g_free(buffers);
}
