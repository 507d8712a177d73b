#include "device/kfd.h"

#include <inttypes.h>
#include <string.h>

#define QUEUE_TYPE_COMPUTE 0

struct kfd {
	char *root;
	const GArray *gpus;
	GHashTable *gpu_of_id;
};

struct kfd *kfd_new(const char *root, const GArray *gpus)
{
	struct kfd *kfd = g_new(struct kfd, 1);

	*kfd = (struct kfd){ g_strdup(root), gpus, g_hash_table_new(NULL, NULL) };
	return kfd;
}

void kfd_free(struct kfd *kfd)
{
	if (!kfd)
		return;
	g_free(kfd->root);
	g_hash_table_unref(kfd->gpu_of_id);
	g_free(kfd);
}

int64_t kfd_property(const char *properties, const char *key)
{
	g_autofree char *value = value_of_key(properties, key);

	return measured_parse(value, NULL);
}

static int find_at(const GArray *gpus, int64_t domain, int64_t location)
{
	g_autofree char *address =
		g_strdup_printf("%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64 ".%" PRIx64, domain,
				location >> 8, location >> 3 & 0x1f, location & 7);

	return gpus_find(gpus, address);
}

int kfd_locate(const GArray *gpus, const char *properties)
{
	int64_t domain = kfd_property(properties, "domain");
	int64_t location = kfd_property(properties, "location_id");

	if (domain == NOT_MEASURED || location == NOT_MEASURED)
		return NO_GPU;

	int gpu = find_at(gpus, domain, location);

	/* A partition has its number in place of the PCI function. */
	return gpu == NO_GPU ? find_at(gpus, domain, location & ~7) : gpu;
}

char *kfd_node_properties(const char *root, int64_t gpu_id)
{
	g_auto(GStrv) nodes = attribute_names("", "%s/topology/nodes", root);

	for (char **node = nodes; *node; node++)
		if (attribute_number("%s/topology/nodes/%s/gpu_id", root, *node) == gpu_id)
			return attribute_text("%s/topology/nodes/%s/properties", root, *node);
	return NULL;
}

static int search_topology(const struct kfd *kfd, int64_t id)
{
	g_autofree char *properties = kfd_node_properties(kfd->root, id);

	return kfd_locate(kfd->gpus, properties);
}

static int gpu_of_id(struct kfd *kfd, int64_t id)
{
	void *key = GSIZE_TO_POINTER(id), *gpu;

	if (id <= 0)
		return NO_GPU;
	if (!g_hash_table_lookup_extended(kfd->gpu_of_id, key, NULL, &gpu)) {
		gpu = GINT_TO_POINTER(search_topology(kfd, id));
		g_hash_table_insert(kfd->gpu_of_id, key, gpu);
	}
	return GPOINTER_TO_INT(gpu);
}

static struct kfd_use *use_of(GArray *uses, int gpu)
{
	for (size_t i = 0; i < uses->len; i++)
		if (g_array_index(uses, struct kfd_use, i).gpu == gpu)
			return &g_array_index(uses, struct kfd_use, i);
	g_array_append_vals(uses, &(struct kfd_use){ .gpu = gpu }, 1);
	return &g_array_index(uses, struct kfd_use, uses->len - 1);
}

static void read_queues(struct kfd *kfd, const char *folder, GArray *uses)
{
	g_auto(GStrv) queues = attribute_names("", "%s/queues", folder);

	for (char **queue = queues; *queue; queue++) {
		if (attribute_number("%s/queues/%s/type", folder, *queue) != QUEUE_TYPE_COMPUTE)
			continue;

		int64_t id = attribute_number("%s/queues/%s/gpuid", folder, *queue);

		/* Without one, the queue has just been destroyed. */
		if (id != NOT_MEASURED)
			use_of(uses, gpu_of_id(kfd, id))->has_compute_queues = true;
	}
}

bool kfd_read_process(struct kfd *kfd, pid_t pid, struct kfd_process *process)
{
	g_autofree char *folder = g_strdup_printf("%s/proc/%d", kfd->root, pid);
	g_auto(GStrv) files = attribute_names("vram_", "%s", folder);

	if (!*files)
		return false;
	*process = (struct kfd_process){ attribute_number("%s/pasid", folder) ?: NOT_MEASURED,
					 g_array_new(false, false, sizeof(struct kfd_use)) };
	for (char **file = files; *file; file++) {
		int64_t bytes = attribute_number("%s/%s", folder, *file);

		if (!bytes)
			continue;

		struct kfd_use *use =
			use_of(process->uses,
			       gpu_of_id(kfd, measured_parse(strchr(*file, '_') + 1, NULL)));

		use->memory_bytes = measured_sum(use->memory_bytes, bytes);
	}
	read_queues(kfd, folder, process->uses);
	return true;
}

void kfd_process_release(struct kfd_process *process)
{
	g_clear_pointer(&process->uses, g_array_unref);
}

pid_t kfd_find_pasid(const struct kfd *kfd, int64_t pasid)
{
	g_auto(GStrv) pids = attribute_names("", "%s/proc", kfd->root);

	for (char **name = pids; *name && pasid > 0; name++) {
		int64_t pid = measured_parse(*name, NULL);

		if (pid > 0 && pid <= INT32_MAX &&
		    attribute_number("%s/proc/%s/pasid", kfd->root, *name) == pasid)
			return (pid_t)pid;
	}
	return 0;
}
