#include "collect/sample_source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "collect/bpf_support.h"
#include "collect/samples.h"
#include "events.h"
#include "sampler.skel.h"

struct sample_source {
	struct source source;
	struct recording *recording;
	struct sampler_bpf *bpf;
	int64_t *slice_budget;
	const struct cpu_timers *timers;
	size_t timers_attached;
	struct samples *samples;
	struct ring rings[SAMPLE_RINGS_MAX];
	int ring_fds[SAMPLE_RINGS_MAX];
	GHashTable *told; /* by pid, the struct target_space that BPF has */
	uint64_t publications_seen;
	GHashTable *lost_seen; /* by pid */
	uint64_t lost_of_others_seen;
};

static void *share(const struct bpf_map *map, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int sampler_load(struct sampler *sampler, struct error *err)
{
	bpf_prepare();
	sampler->bpf = sampler_bpf__open_and_load();
	if (!sampler->bpf)
		return bpf_explain(err, -errno, "load the BPF sampler");
	sampler->targets_fd = bpf_map__fd(sampler->bpf->maps.targets);
	if (!(sampler->pool_words = share(sampler->bpf->maps.unwind_pool, UNWIND_POOL_BYTES)) ||
	    !(sampler->slice_budget = share(sampler->bpf->maps.slice_budget, sizeof(int64_t))))
		return bpf_explain(err, -errno, "share the BPF sampler's tables");
	return 0;
}

void sampler_pause(const struct sampler *sampler, bool is_paused)
{
	sampler->bpf->bss->is_paused = is_paused;
}

int sampler_share_maps(const struct sampler *sampler, struct bpf_object *object)
{
	const struct bpf_map *shared[] = { sampler->bpf->maps.targets,
					   sampler->bpf->maps.unwind_pool,
					   sampler->bpf->maps.spaces,
					   sampler->bpf->maps.sample_rings,
					   sampler->bpf->maps.slice_budget };
	int code = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(shared) && !code; i++) {
		struct bpf_map *map =
			bpf_object__find_map_by_name(object, bpf_map__name(shared[i]));

		if (map)
			code = bpf_map__reuse_fd(map, bpf_map__fd(shared[i]));
	}
	return code;
}

void sampler_unload(struct sampler *sampler)
{
	if (sampler->pool_words)
		munmap(sampler->pool_words, UNWIND_POOL_BYTES);
	if (sampler->slice_budget)
		munmap(sampler->slice_budget, sizeof(int64_t));
	sampler_bpf__destroy(sampler->bpf);
	*sampler = (struct sampler){ 0 };
}

static int make_ring(struct sample_source *source, uint32_t group)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "sample_ring", 0, 0, SAMPLE_RING_BYTES, NULL);

	if (fd < 0)
		return fd;
	source->ring_fds[group] = fd;

	int code = ring_map(&source->rings[group], fd, SAMPLE_RING_BYTES);

	return code ? code : wake_on(source->source.wake_fd, fd);
}

static int attach_new_timers(struct sample_source *source)
{
	uint32_t groups[SAMPLE_RINGS_MAX], count = 0;
	int fds[SAMPLE_RINGS_MAX];

	while (source->timers_attached < source->timers->list->len) {
		const struct cpu_timer *timer =
			cpu_timer_at(source->timers, source->timers_attached++);
		uint32_t group = timer->cpu / CPUS_PER_RING;

		if (ioctl(timer->fd, PERF_EVENT_IOC_SET_BPF,
			  bpf_program__fd(source->bpf->progs.on_sample)))
			return -errno;
		if (source->rings[group].data)
			continue;

		int code = make_ring(source, group);

		if (code)
			return code;
		groups[count] = group;
		fds[count++] = source->ring_fds[group];
	}

	/* Each call waits for RCU, so one is better than many where the kernel can batch. */
	int map = bpf_map__fd(source->bpf->maps.sample_rings), code = 0;
	uint32_t updated = count;

	if (count && bpf_map_update_batch(map, groups, fds, &updated, NULL))
		for (uint32_t i = 0; i < count && !code; i++)
			code = bpf_map_update_elem(map, &groups[i], &fds[i], BPF_ANY);
	return code;
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct sample_source *source = (struct sample_source *)base;

	wake_acknowledge(base->wake_fd);
	if (attach_new_timers(source))
		recording_note(
			source->recording,
			"A CPU came online and could not be sampled, so what ran on it is unseen.");
	for (size_t i = 0; i < SAMPLE_RINGS_MAX; i++)
		if (source->rings[i].data)
			samples_drain(source->samples, &source->rings[i], timeline);
}

static void tell_space(struct sample_source *source, const struct process *process)
{
	void *key = GINT_TO_POINTER(process->pid);
	const struct target_space *told = g_hash_table_lookup(source->told, key);
	struct target_space space = { process->epoch, process->published, process->is_left_out };

	if (told && !memcmp(told, &space, sizeof(space)))
		return;
	if (!bpf_map_update_elem(bpf_map__fd(source->bpf->maps.spaces), &process->pid, &space,
				 BPF_ANY))
		g_hash_table_insert(source->told, key, g_memdup2(&space, sizeof(space)));
}

static gboolean withdraw_if_ended(void *key, void *space G_GNUC_UNUSED, void *data)
{
	struct sample_source *source = data;
	pid_t pid = GPOINTER_TO_INT(key);

	if (process_followed(source->recording->processes, pid))
		return false;
	bpf_map_delete_elem(bpf_map__fd(source->bpf->maps.spaces), &pid);
	return true;
}

static void publish(struct source *base)
{
	struct sample_source *source = (struct sample_source *)base;
	const GPtrArray *current = source->recording->processes->current;

	samples_refill_budget(source->samples, source->slice_budget);
	if (!growth(&source->publications_seen, source->recording->publications))
		return;
	g_hash_table_foreach_remove(source->told, withdraw_if_ended, source);
	for (size_t i = 0; i < current->len; i++)
		if (!((const struct process *)current->pdata[i])->forget_ns)
			tell_space(source, current->pdata[i]);
}

/* Returns false once the process is gone and its count can go too. */
static bool account_for(struct sample_source *source, pid_t pid, uint64_t total)
{
	const struct process *process = process_find(source->recording->processes, pid);
	void *key = GINT_TO_POINTER(pid);
	uint64_t seen = GPOINTER_TO_SIZE(g_hash_table_lookup(source->lost_seen, key));

	recording_count_loss(source->recording, process ? process->id : 0, LOSS_SAMPLE_RING_FULL,
			     total - seen);
	if (!process && total == seen)
		return !g_hash_table_remove(source->lost_seen, key);
	g_hash_table_insert(source->lost_seen, key, GSIZE_TO_POINTER(total));
	return true;
}

static void account(struct source *base)
{
	struct sample_source *source = (struct sample_source *)base;
	int map = bpf_map__fd(source->bpf->maps.lost_samples);
	pid_t pid, next;
	uint64_t total;

	for (bool more = !bpf_map_get_next_key(map, NULL, &next); more;) {
		pid = next;
		more = !bpf_map_get_next_key(map, &pid, &next);
		if (!bpf_map_lookup_elem(map, &pid, &total) && !account_for(source, pid, total))
			bpf_map_delete_elem(map, &pid);
	}
	recording_count_loss(
		source->recording, 0, LOSS_SAMPLE_RING_FULL,
		growth(&source->lost_of_others_seen, source->bpf->bss->lost_samples_of_others));
}

static void close_source(struct source *base)
{
	struct sample_source *source = (struct sample_source *)base;

	for (size_t i = 0; i < SAMPLE_RINGS_MAX; i++) {
		ring_unmap(&source->rings[i]);
		close_fd(&source->ring_fds[i]);
	}
	close_fd(&base->wake_fd);
	samples_free(source->samples);
	g_hash_table_unref(source->told);
	g_hash_table_unref(source->lost_seen);
	g_free(source);
}

int sample_source_open(struct recording *recording, const struct sampler *sampler,
		       const struct cpu_timers *timers, struct source **opened, struct error *err)
{
	struct sample_source *source = g_new0(struct sample_source, 1);

	source->source = (struct source){ .wake_fd = epoll_create1(EPOLL_CLOEXEC),
					  .drain = drain,
					  .publish = publish,
					  .account = account,
					  .close = close_source };
	source->recording = recording;
	source->bpf = sampler->bpf;
	source->slice_budget = sampler->slice_budget;
	source->timers = timers;
	source->samples = samples_new(recording);
	source->told = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	source->lost_seen = g_hash_table_new(NULL, NULL);
	memset(source->ring_fds, -1, sizeof(source->ring_fds));

	int code = attach_new_timers(source);

	if (code) {
		close_source(&source->source);
		return bpf_explain(err, code, "attach the BPF sampler");
	}
	publish(&source->source);
	*opened = &source->source;
	return 0;
}
