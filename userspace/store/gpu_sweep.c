#include "store/gpu_sweep.h"

/* Far beyond any true time, so that no sum of a damaged store's overflows. */
#define TIME_MAX_NS (INT64_MAX / 2)

struct sum {
	uint64_t key; /* a thread or a metric in the upper half, and a stack in the lower */
	uint64_t count, weight, max_weight;
};

static guint hash_sum(const void *sum)
{
	return ((const struct sum *)sum)->key * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static void add_sum(GHashTable **sums, uint32_t group, uint32_t stack, uint64_t count,
		    uint64_t weight)
{
	struct sum key = { .key = (uint64_t)group << 32 | stack };

	*sums = *sums ?: g_hash_table_new_full(hash_sum, g_int64_equal, g_free, NULL);

	struct sum *sum = g_hash_table_lookup(*sums, &key);

	if (!sum)
		g_hash_table_add(*sums, sum = g_memdup2(&key, sizeof(key)));
	weight = MIN(weight, TIME_MAX_NS);
	sum->count = MIN(sum->count + count, TIME_MAX_NS);
	sum->weight = MIN(sum->weight + weight, TIME_MAX_NS);
	sum->max_weight = MAX(sum->max_weight, weight);
}

/* A call that was never timed may have run at any time after it was made. */
static bool may_be_idle(const struct gpu_sweep *sweep)
{
	return sweep->has_run && !(sweep->row.untimed_calls && sweep->waiting_calls);
}

static void advance(struct gpu_sweep *sweep, const struct record *record)
{
	uint64_t from_ns = MAX(sweep->now_ns, sweep->busy_until_ns);

	sweep->now_ns = CLAMP(record->time_ns, sweep->now_ns, TIME_MAX_NS);
	if (sweep->now_ns > from_ns && may_be_idle(sweep))
		sweep->gap_ns += sweep->now_ns - from_ns;
}

void gpu_sweep_call(struct gpu_sweep *sweep, const struct record *record)
{
	advance(sweep, record);
	sweep->waiting_calls += record->count;
}

/* The code to blame is that of the thread whose work the device waited for. */
static void end_gap(struct gpu_sweep *sweep, const struct record *next)
{
	GHashTableIter samples;
	void *key;

	if (sweep->gap_ns)
		add_sum(&sweep->sums, METRIC_GPU, next->stack, 1, sweep->gap_ns);
	sweep->row.idle_ns += (int64_t)sweep->gap_ns;
	sweep->gap_ns = 0;
	if (!sweep->gap_samples)
		return;
	g_hash_table_iter_init(&samples, sweep->gap_samples);
	while (g_hash_table_iter_next(&samples, &key, NULL)) {
		const struct sum *sum = key;

		if (sum->key >> 32 == next->thread)
			add_sum(&sweep->sums, METRIC_CPU, (uint32_t)sum->key, sum->count,
				sum->weight);
	}
	g_clear_pointer(&sweep->gap_samples, g_hash_table_unref);
}

/* Returns by how much an interval adds to a union whose intervals all began no later. */
static int64_t unite(uint64_t *until_ns, uint64_t start_ns, uint64_t end_ns)
{
	uint64_t from_ns = MAX(*until_ns, start_ns);

	*until_ns = MAX(from_ns, end_ns);
	return (int64_t)(*until_ns - from_ns);
}

void gpu_sweep_run(struct gpu_sweep *sweep, const struct record *record, bool is_kernel)
{
	advance(sweep, record);
	end_gap(sweep, record);

	uint64_t end_ns = sweep->now_ns + MIN(record->weight, TIME_MAX_NS - sweep->now_ns);

	if (!sweep->has_run)
		sweep->row.first_ns = (int64_t)sweep->now_ns;
	sweep->has_run = true;
	sweep->waiting_calls -= MIN(sweep->waiting_calls, record->count);
	sweep->row.busy_ns += unite(&sweep->busy_until_ns, sweep->now_ns, end_ns);
	if (is_kernel)
		sweep->row.kernel_ns += unite(&sweep->kernel_until_ns, sweep->now_ns, end_ns);
}

void gpu_sweep_sample(struct gpu_sweep *sweep, const struct record *record)
{
	if (record->time_ns >= sweep->busy_until_ns && may_be_idle(sweep))
		add_sum(&sweep->gap_samples, record->thread, record->stack, record->count,
			record->weight);
}

GArray *gpu_sweep_finish(struct gpu_sweep *sweep)
{
	GArray *rows = g_array_new(false, false, sizeof(struct gpu_idle_row));
	struct gpu_activity_row *row = &sweep->row;
	GHashTableIter sums;
	void *key;

	row->last_ns = (int64_t)sweep->busy_until_ns;
	if (!sweep->has_run || sweep->is_summed_up) {
		row->first_ns = row->last_ns = STORE_NONE;
		row->busy_ns = row->kernel_ns = row->idle_ns = STORE_NONE;
		return rows;
	}
	if (!sweep->sums)
		return rows;
	g_hash_table_iter_init(&sums, sweep->sums);
	while (g_hash_table_iter_next(&sums, &key, NULL)) {
		const struct sum *sum = key;
		struct gpu_idle_row idle = { .activity = row->id,
					     .stack = (uint32_t)sum->key,
					     .metric = (int64_t)(sum->key >> 32),
					     .count = (int64_t)sum->count,
					     .weight = (int64_t)sum->weight };

		idle.max_weight = idle.metric == METRIC_GPU ? (int64_t)sum->max_weight : STORE_NONE;
		g_array_append_val(rows, idle);
	}
	return rows;
}

void gpu_sweep_release(struct gpu_sweep *sweep)
{
	g_clear_pointer(&sweep->gap_samples, g_hash_table_unref);
	g_clear_pointer(&sweep->sums, g_hash_table_unref);
}
