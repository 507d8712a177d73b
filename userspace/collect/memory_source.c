#include "collect/memory_source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "collect/bpf_support.h"
#include "collect/memory_books.h"
#include "collect/memory_notes.h"
#include "collect/resident_sizes.h"
#include "collect/sample_source.h"
#include "memory.skel.h"

/* Names of functions matter more than the stacks of page faults. */
#define DESCRIPTORS_FOR_OTHERS 64

struct memory_source {
	struct source source;
	struct recording *recording;
	const struct cpu_timers *timers;
	struct memory_bpf *bpf;
	struct resident_sizes *sizes;
	GArray *counters; /* a descriptor for each timer */
	uint64_t lost_seen;
	bool has_polled, is_stopped, sees_mappings;
};

static void on_event(void *context, const struct stack_event *event)
{
	struct memory_source *source = context;

	resident_sizes_add_event(source->sizes, event->process, event->time_ns, event->detail);
	/* Pages that are never seen to be given back would pile up. The rest ends GPU buffers. */
	if (source->sees_mappings ||
	    ((const struct memory_event *)event->detail)->action != MEMORY_TOUCH)
		memory_books_enter_event(source->recording->memory, event, MEMORY_MAPPED);
}

static int open_counter(const struct memory_source *source, int cpu)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attributes),
					      .config = PERF_COUNT_SW_PAGE_FAULTS,
					      .sample_period = FAULTS_PER_LOOK,
					      .sample_type = PERF_SAMPLE_ADDR,
					      .disabled = true };
	cleanup(close_fd) int fd =
		syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd >= descriptors_limit() - DESCRIPTORS_FOR_OTHERS)
		return -EMFILE;
	if (fd < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(source->bpf->progs.on_faults)) ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;
	return take_fd(&fd);
}

static void follow_cpus(struct memory_source *source)
{
	struct error err;

	while (!source->is_stopped && source->counters->len < source->timers->list->len) {
		int fd = open_counter(source,
				      cpu_timer_at(source->timers, source->counters->len)->cpu);

		g_array_append_val(source->counters, fd);
		if (fd < 0 && fd != -ENODEV &&
		    bpf_explain(&err, fd, "count each CPU's page faults"))
			recording_note(source->recording, MEMORY_UNSEEN_NOTE "%s.", err.text);
	}
	for (guint i = 0; i < source->counters->len; i++)
		if (cpu_timer_at(source->timers, i)->fd < 0)
			close_fd(&g_array_index(source->counters, int, i));
}

/* Its events come with the samples. */
static void drain(struct source *base G_GNUC_UNUSED, struct timeline *timeline G_GNUC_UNUSED)
{
}

/* What an attached process holds must be known before it changes. */
static void publish(struct source *base)
{
	struct memory_source *source = (struct memory_source *)base;

	if (source->has_polled || !source->recording->is_attached ||
	    !source->recording->processes->current->len)
		return;
	source->has_polled = true;
	resident_sizes_poll(source->sizes, false);
}

/* The kernel skips a program while it is preempted on that CPU. */
static uint64_t count_skipped_runs(const struct memory_bpf *bpf)
{
	struct bpf_program *program;
	uint64_t count = 0;

	bpf_object__for_each_program(program, bpf->obj)
	{
		struct bpf_prog_info facts = { 0 };
		uint32_t size = sizeof(facts);

		if (bpf_program__type(program) == BPF_PROG_TYPE_TRACING &&
		    bpf_program__autoload(program) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &facts, &size))
			count += facts.recursion_misses;
	}
	return count;
}

static void account(struct source *base)
{
	struct memory_source *source = (struct memory_source *)base;
	uint64_t lost = source->bpf->bss->lost_events + count_skipped_runs(source->bpf);

	follow_cpus(source);
	resident_sizes_poll(source->sizes, false);
	recording_count_loss(source->recording, 0, LOSS_MEMORY_EVENTS,
			     growth(&source->lost_seen, lost));
}

static void restate(struct source *base, uint64_t time_ns)
{
	resident_sizes_restate(((struct memory_source *)base)->sizes, time_ns);
}

static void let_go(struct memory_source *source)
{
	source->is_stopped = true;
	g_array_set_size(source->counters, 0);
	if (source->bpf)
		memory_bpf__detach(source->bpf);
}

static void stop(struct source *base)
{
	struct memory_source *source = (struct memory_source *)base;

	resident_sizes_poll(source->sizes, true);
	let_go(source);
}

static void close_source(struct source *base)
{
	struct memory_source *source = (struct memory_source *)base;

	let_go(source);
	memory_bpf__destroy(source->bpf);
	resident_sizes_free(source->sizes);
	g_array_unref(source->counters);
	g_free(source);
}

static int load(struct memory_source *source, const struct sampler *sampler, bool has_trampolines)
{
	const struct recording *recording = source->recording;
	struct memory_bpf *bpf = memory_bpf__open();
	struct bpf_program *program;

	if (!bpf)
		return -errno;
	bpf_object__for_each_program(program, bpf->obj)
	{
		if (bpf_program__type(program) == BPF_PROG_TYPE_TRACING)
			bpf_program__set_autoload(program, has_trampolines);
	}
	source->sees_mappings = has_trampolines || !recording->spares_system_calls;
	bpf_program__set_autoload(bpf->progs.enter_any_call,
				  source->sees_mappings && !has_trampolines);
	bpf_program__set_autoload(bpf->progs.leave_any_call,
				  source->sees_mappings && !has_trampolines);
	bpf->rodata->has_heap_probes = recording->is_attached && recording->heap_interval;
	if (!bpf->rodata->has_heap_probes)
		bpf_map__set_max_entries(bpf->maps.allocator_calls, 1);

	int code = sampler_share_maps(sampler, bpf->obj) ?:
		   memory_bpf__load(bpf) ?: memory_bpf__attach(bpf);

	if (code)
		memory_bpf__destroy(bpf);
	else
		source->bpf = bpf;
	return code;
}

static int load_cheapest(struct memory_source *source, const struct sampler *sampler)
{
	if (!load(source, sampler, true))
		return 0;

	int code = load(source, sampler, false);

	if (!code && !source->sees_mappings)
		recording_note(
			source->recording,
			"Memory has sizes and peaks but no call stacks, since on this kernel those "
			"would slow every system call: memory_on_all_calls = on allows it.");
	else if (!code)
		recording_note(source->recording, MEMORY_COST_NOTE
			       "at the system-call tracepoints, since this kernel refuses fentry "
			       "programs. That adds about 0.2 µs to every system call of the node; "
			       "--no-memory avoids it.");
	return code;
}

struct source *memory_source_open(const struct source_parts *parts)
{
	struct recording *recording = parts->recording;
	struct error err;

	if (!recording->has_memory)
		return NULL;

	struct memory_source *source = g_new(struct memory_source, 1);

	*source = (struct memory_source){
		.source = { .wake_fd = -1,
			    .drain = drain,
			    .publish = publish,
			    .account = account,
			    .restate = restate,
			    .stop = stop,
			    .close = close_source },
		.recording = recording,
		.timers = parts->timers,
		.sizes = resident_sizes_new(recording),
		.counters = g_array_new(false, false, sizeof(int)),
	};
	g_array_set_clear_func(source->counters, (GDestroyNotify)close_fd);

	int code = load_cheapest(source, parts->sampler);

	if (code) {
		bpf_explain(&err, code, "run the BPF programs on memory");
		recording_note(recording, MEMORY_UNSEEN_NOTE "%s.", err.text);
		close_source(&source->source);
		return NULL;
	}
	follow_cpus(source);
	recording_listen(recording, EVENT_MEMORY,
			 (struct stack_listener){ on_event, source, LOSS_MEMORY_EVENTS });
	return &source->source;
}

int memory_source_calls_fd(const struct source *base)
{
	const struct memory_source *source = (const struct memory_source *)base;

	return source ? bpf_map__fd(source->bpf->maps.allocator_calls) : -1;
}
