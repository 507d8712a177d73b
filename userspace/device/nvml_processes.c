#include "device/nvml_processes.h"

#include "base/cleanup.h"
#include "device/nvml.h"

#define LIST_ROOM_AT_FIRST 64
#define LIST_ROOM_MAX 65536
/* The driver samples at least this often, and gives no sample of a process that was idle. */
#define SAMPLE_PERIOD_MAX_US G_USEC_PER_SEC

struct users {
	GHashTable *by_pid; /* of struct drm_client */
	uint64_t counted_until_us;
	bool is_fresh, was_fresh; /* in this pass, and in the last */
};

struct nvml_processes {
	const GArray *gpus;
	struct users *users; /* by GPU */
	int64_t last_id;
};

struct nvml_processes *nvml_processes_new(const GArray *gpus)
{
	struct nvml_processes *processes = g_new(struct nvml_processes, 1);

	*processes = (struct nvml_processes){ gpus, g_new0(struct users, gpus->len), 0 };
	for (guint i = 0; i < gpus->len; i++)
		processes->users[i].by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return processes;
}

void nvml_processes_free(struct nvml_processes *processes)
{
	for (guint i = 0; i < processes->gpus->len; i++)
		g_hash_table_unref(processes->users[i].by_pid);
	g_free(processes->users);
	g_free(processes);
}

void nvml_processes_begin_pass(struct nvml_processes *processes)
{
	for (guint i = 0; i < processes->gpus->len; i++) {
		processes->users[i].was_fresh = processes->users[i].is_fresh;
		processes->users[i].is_fresh = false;
	}
}

/* Of processes, or else of the samples since then. Returns NVML's result. */
static int read_list(void *device, const uint64_t *since_us, GArray *list)
{
	int result = NVML_NEEDS_ROOM;
	uint32_t count = 0;

	for (guint room = LIST_ROOM_AT_FIRST; result == NVML_NEEDS_ROOM && room <= LIST_ROOM_MAX;
	     room *= 4) {
		void *items = g_array_set_size(list, count = room)->data;

		result = since_us ? nvml.nvmlDeviceGetProcessUtilization(device, items, &count,
									 *since_us)
				  : nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, &count,
										 items);
	}
	g_array_set_size(list, result ? 0 : MIN(count, list->len));
	return result;
}

static struct drm_client *new_client(struct nvml_processes *processes)
{
	struct drm_client *client = g_new(struct drm_client, 1);

	*client = (struct drm_client){ .id = ++processes->last_id,
				       .pasid = NOT_MEASURED,
				       .engine_ns = NOT_MEASURED,
				       .engine_cycles = NOT_MEASURED,
				       .clock_cycles = NOT_MEASURED };
	return client;
}

/* A process is listed once for each of the GPU's instances that it is on. */
static void take_processes(struct nvml_processes *processes, struct users *users,
			   const GArray *list)
{
	g_autoptr(GHashTable) before = users->by_pid;

	users->by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	for (guint i = 0; i < list->len; i++) {
		const struct nvml_process *process = &g_array_index(list, struct nvml_process, i);
		void *key = GUINT_TO_POINTER(process->pid);
		struct drm_client *client = g_hash_table_lookup(users->by_pid, key);

		if (!client) {
			if (!g_hash_table_steal_extended(before, key, NULL, (void **)&client))
				client = new_client(processes);
			client->memory_bytes = 0;
			g_hash_table_insert(users->by_pid, key, client);
		}
		client->memory_bytes = process->memory_bytes > INT64_MAX
					       ? NOT_MEASURED
					       : measured_sum(client->memory_bytes,
							      (int64_t)process->memory_bytes);
	}
}

static int compare_times(const void *a, const void *b)
{
	const struct nvml_sample *first = a, *second = b;

	return (first->time_us > second->time_us) - (first->time_us < second->time_us);
}

static void begin_counting(void *pid G_GNUC_UNUSED, void *value, void *unused G_GNUC_UNUSED)
{
	struct drm_client *client = value;

	client->engine_ns = MAX(client->engine_ns, 0);
}

/* A sample stands for the time since the one before it. */
static void take_samples(struct users *users, GArray *samples, uint64_t now_us)
{
	uint64_t span_us = 0;

	g_hash_table_foreach(users->by_pid, begin_counting, NULL);
	g_array_sort(samples, compare_times);
	for (guint i = 0; i < samples->len; i++) {
		const struct nvml_sample *sample = &g_array_index(samples, struct nvml_sample, i);
		struct drm_client *client =
			g_hash_table_lookup(users->by_pid, GUINT_TO_POINTER(sample->pid));

		if (sample->time_us > now_us)
			break;
		if (sample->time_us > users->counted_until_us) {
			span_us = sample->time_us - users->counted_until_us;
			users->counted_until_us = sample->time_us;
		}
		if (client && sample->kernels_pct <= 100)
			client->engine_ns += (int64_t)span_us * 10 * sample->kernels_pct;
	}
	users->counted_until_us = MAX(users->counted_until_us, now_us - SAMPLE_PERIOD_MAX_US);
}

static void refresh(struct nvml_processes *processes, struct users *users, const struct gpu *gpu)
{
	cleanup(nvml_device_close) void *device = nvml_device_open(gpu, NULL);
	g_autoptr(GArray) list = g_array_new(false, true, sizeof(struct nvml_process));
	g_autoptr(GArray) samples = g_array_new(false, true, sizeof(struct nvml_sample));

	/* Nobody asks while no recorded process holds the GPU, and that time is not to count. */
	if (!users->was_fresh)
		users->counted_until_us = g_get_real_time();
	if (!device || read_list(device, NULL, list))
		return;
	take_processes(processes, users, list);

	int result = read_list(device, &users->counted_until_us, samples);

	if (!result || result == NVML_NO_SAMPLES)
		take_samples(users, samples, g_get_real_time());
}

bool nvml_processes_find(struct nvml_processes *processes, int gpu, pid_t pid,
			 struct drm_client *client)
{
	struct users *users = &processes->users[gpu];

	if (!users->is_fresh)
		refresh(processes, users, &g_array_index(processes->gpus, struct gpu, gpu));
	users->is_fresh = true;

	const struct drm_client *found = g_hash_table_lookup(users->by_pid, GINT_TO_POINTER(pid));

	if (found)
		*client = *found;
	return found;
}
