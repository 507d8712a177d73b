#include "collect/device_uses.h"

#include <string.h>

#include "base/clock.h"

#define OPENCL_IS_SEEN "rankflame times OpenCL's if it starts the job, and counts them if attached"

struct use {
	struct gpu_share share;
	struct device_use_row row; /* as stored; without a process until then */
	int64_t earlier_busy_ns;   /* in earlier windows */
	uint32_t device;
};

struct device_uses {
	struct recording *recording;
	GHashTable *by_process; /* a GArray of struct use for each id */
};

static const struct {
	unsigned int work;
	const char *note;
} ways_to_see[] = {
	{ WORK_ON_KFD_QUEUES | WORK_THROUGH_KFD,
	  "Kernels on AMD's compute queues bypass the driver, which therefore has no busy time for "
	  "them: rankflame times them if it starts the job, and samples them if attached, as does "
	  "the daemon with gpu_probes = on." },
	{ WORK_THROUGH_NVIDIA, "Kernels on NVIDIA's GPUs bypass the driver: rankflame times CUDA's "
			       "and OpenCL's if it starts the job, and counts them if attached." },
	{ WORK_ON_ENGINES,
	  "A GPU counted engine time for which no submission was seen: " OPENCL_IS_SEEN
	  "; for Level Zero's kernels, use unitrace; for the driver's batches, see what 'rankflame "
	  "doctor' says of its tracepoints." },
};

struct device_uses *device_uses_new(struct recording *recording)
{
	struct device_uses *uses = g_new(struct device_uses, 1);

	*uses = (struct device_uses){
		recording, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref)
	};
	return uses;
}

void device_uses_free(struct device_uses *uses)
{
	if (!uses)
		return;
	g_hash_table_unref(uses->by_process);
	g_free(uses);
}

void device_uses_set(struct device_uses *uses, const struct process *process, uint32_t device,
		     const struct gpu_share *share)
{
	GArray *all = g_hash_table_lookup(uses->by_process, GUINT_TO_POINTER(process->id));
	size_t index = 0;

	if (!all) {
		all = g_array_new(false, false, sizeof(struct use));
		g_hash_table_insert(uses->by_process, GUINT_TO_POINTER(process->id), all);
	}
	while (index < all->len && g_array_index(all, struct use, index).device != device)
		index++;
	if (index == all->len)
		g_array_append_vals(all, &(struct use){ .device = device }, 1);
	g_array_index(all, struct use, index).share = *share;
}

/* The jobs that tracepoints see beside KFD's queues move memory, and are not its kernels. */
static unsigned int unseen_work(const struct process *process, const struct gpu_share *share)
{
	if (process->has_launches || process->has_doorbells)
		return 0;
	return process->has_driver_jobs ? share->work & ~WORK_ON_ENGINES : share->work;
}

static void store_use(struct recording *recording, const struct process *process, struct use *use)
{
	struct device_use_row row = {
		.device = use->device,
		.process = process->id,
		.busy_ns = use->share.busy_ns < 0
				   ? STORE_NONE
				   : MAX(use->share.busy_ns - use->earlier_busy_ns, 0),
		.peak_memory_bytes = use->share.peak_memory_bytes,
		.has_unseen_kernels = unseen_work(process, &use->share) != 0,
	};
	struct device_busy_row step = { row.device, row.process, (int64_t)now_ns(),
					MAX(row.busy_ns, 0) - MAX(use->row.busy_ns, 0) };

	if (step.busy_ns > 0)
		store_put_device_busy(recording->store, &step);
	if (memcmp(&row, &use->row, sizeof(row)) != 0)
		store_put_device_use(recording->store, &row);
	use->row = row;
}

/* Unlike a row, a note cannot be taken back when the first launch is seen after all. */
static void conclude(struct recording *recording, const struct process *process,
		     const struct gpu_share *share)
{
	for (size_t i = 0; i < G_N_ELEMENTS(ways_to_see); i++)
		if (unseen_work(process, share) & ways_to_see[i].work)
			recording_note_of(recording, process, "%s", ways_to_see[i].note);
	if (share->work & WORK_THROUGH_NVIDIA && share->busy_ns != NOT_MEASURED)
		recording_note_of(recording, process,
				  "A process's busy time on an NVIDIA GPU is an estimate, from "
				  "NVML's samples.");
	if (process->forget_ns && share->was_busy && share->busy_ns != NOT_MEASURED)
		recording_note_of(
			recording, process,
			"A process's busy time on a GPU is polled, about five times a second, "
			"and lacks what came between the last poll and its end.");
}

void device_uses_account(struct device_uses *uses, bool is_last)
{
	const GPtrArray *current = uses->recording->processes->current;
	uint64_t time_ns = now_ns();

	for (size_t i = 0; i < current->len && g_hash_table_size(uses->by_process); i++) {
		const struct process *process = current->pdata[i];
		GArray *all = g_hash_table_lookup(uses->by_process, GUINT_TO_POINTER(process->id));
		bool is_over = is_last || (process->forget_ns && process->forget_ns <= time_ns);

		for (size_t j = 0; all && j < all->len; j++) {
			struct use *use = &g_array_index(all, struct use, j);

			store_use(uses->recording, process, use);
			if (is_over)
				conclude(uses->recording, process, &use->share);
		}
		if (is_over)
			g_hash_table_remove(uses->by_process, GUINT_TO_POINTER(process->id));
	}
}

static void begin_again(void *process G_GNUC_UNUSED, void *all, void *unused G_GNUC_UNUSED)
{
	for (guint i = 0; i < ((GArray *)all)->len; i++) {
		struct use *use = &g_array_index((GArray *)all, struct use, i);

		use->earlier_busy_ns += MAX(use->row.busy_ns, 0);
		use->row = (struct device_use_row){ 0 };
	}
}

void device_uses_restate(struct device_uses *uses)
{
	g_hash_table_foreach(uses->by_process, begin_again, NULL);
	device_uses_account(uses, false);
}
