#include "collect/perf_source.h"

#include <asm/perf_regs.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/bpf_support.h"
#include "collect/coverage.h"
#include "collect/mapping_source.h"
#include "collect/perf_buffer.h"
#include "collect/process_watch.h"
#include "collect/samples.h"

/* An exec that nothing has followed for so long is taken to be over. */
#define EXEC_PATIENCE_NS (10 * NS_PER_MS)
#define NAME_BYTES 16

struct name_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	char name[];
};

struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid, parent_tid;
	uint64_t time_ns;
};

/* The copy is followed by how much of it is filled. */
struct sample_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t time_ns, abi;
	uint64_t registers[SAMPLED_REGISTER_COUNT];
	uint64_t copy_size;
	char copy[];
};

/* /proc has the new arguments only at the end of an exec, of which no record tells. */
struct begun_exec {
	uint64_t time_ns;
	char name[NAME_BYTES];
	bool has_vdso; /* the last thing that the kernel maps */
};

struct perf_source {
	struct source source;
	struct recording *recording;
	struct task_events *events;
	struct timeline *timeline; /* during a drain */
	GHashTable *thread_names;  /* by tid */
	GHashTable *execs;	   /* by pid */
	struct coverage coverage;
	guint watched_cpus;
	bool is_stopped;
};

static void end_exec(struct perf_source *source, pid_t pid, const struct begun_exec *exec)
{
	struct process *process = process_followed(source->recording->processes, pid);

	if (process && !process->epoch)
		process_watch_exec(source->recording->watch, process, exec->time_ns, exec->name);
}

/* For a record that the program itself has caused. */
static void end_exec_if_begun(struct perf_source *source, pid_t pid)
{
	const struct begun_exec *exec = g_hash_table_lookup(source->execs, GINT_TO_POINTER(pid));

	if (!exec)
		return;
	end_exec(source, pid, exec);
	g_hash_table_remove(source->execs, GINT_TO_POINTER(pid));
}

static const char *thread_name(const struct perf_source *source, pid_t tid)
{
	return g_hash_table_lookup(source->thread_names, GINT_TO_POINTER(tid));
}

static void handle_name(struct perf_source *source, const struct name_record *record)
{
	struct begun_exec exec = { .time_ns = perf_record_time(&record->header) };

	g_hash_table_insert(source->thread_names, GINT_TO_POINTER(record->tid),
			    g_strdup(record->name));
	if (!(record->header.misc & PERF_RECORD_MISC_COMM_EXEC))
		return;
	end_exec_if_begun(source, record->pid);
	process_begin_exec(process_followed(source->recording->processes, record->pid)
				   ?: process_watch_fork(source->recording->watch, 0, record->pid,
							 exec.time_ns));
	g_strlcpy(exec.name, record->name, sizeof(exec.name));
	g_hash_table_insert(source->execs, GINT_TO_POINTER(record->pid),
			    g_memdup2(&exec, sizeof(exec)));
}

static void handle_mapping(struct perf_source *source, const struct mmap_record *record)
{
	struct begun_exec *exec = g_hash_table_lookup(source->execs, GINT_TO_POINTER(record->pid));

	if (exec && exec->has_vdso)
		end_exec_if_begun(source, record->pid);
	else if (exec)
		exec->has_vdso = !strcmp(record->path, "[vdso]");
	mapping_record_apply(source->recording, record);
}

static void handle_fork(struct perf_source *source, const struct task_record *record)
{
	end_exec_if_begun(source, record->parent_pid);
	g_hash_table_insert(source->thread_names, GINT_TO_POINTER(record->tid),
			    g_strdup(thread_name(source, record->parent_tid)));
	if (record->pid != record->parent_pid)
		process_watch_fork(source->recording->watch, record->parent_pid, record->pid,
				   record->time_ns);
}

static void handle_exit(struct perf_source *source, const struct task_record *record)
{
	end_exec_if_begun(source, record->pid);
	g_hash_table_remove(source->thread_names, GINT_TO_POINTER(record->tid));
	process_watch_note_exit(source->recording->watch, record->pid, record->time_ns);
}

static void handle_change(void *source, const void *record, size_t size G_GNUC_UNUSED)
{
	uint32_t type = ((const struct perf_event_header *)record)->type;

	if (type == PERF_RECORD_MMAP2)
		handle_mapping(source, record);
	else if (type == PERF_RECORD_COMM)
		handle_name(source, record);
	else if (type == PERF_RECORD_FORK)
		handle_fork(source, record);
	else if (type == PERF_RECORD_EXIT)
		handle_exit(source, record);
}

static void handle_overflow(void *context, const void *data G_GNUC_UNUSED,
			    size_t size G_GNUC_UNUSED)
{
	process_watch_catch_up(((struct perf_source *)context)->recording->watch);
}

static void read_change(void *context, const struct perf_event_header *record)
{
	struct perf_source *source = context;

	if (record->type == PERF_RECORD_LOST)
		recording_count_loss(source->recording, 0, LOSS_PROCESS_EVENTS,
				     ((const struct lost_record *)record)->count);
	else
		timeline_add(source->timeline, perf_record_time(record), handle_change, source,
			     record, record->size);
}

/* x86-64 */
static struct unwind_state state_of(const struct sample_record *record)
{
	const uint64_t *low = record->registers;
	struct unwind_state state = {
		.pc = low[PERF_REG_X86_IP],
		.registers = { low[PERF_REG_X86_AX], low[PERF_REG_X86_DX], low[PERF_REG_X86_CX],
			       low[PERF_REG_X86_BX], low[PERF_REG_X86_SI], low[PERF_REG_X86_DI],
			       low[PERF_REG_X86_BP], low[PERF_REG_X86_SP] },
		.known = UNWIND_ALL_KNOWN,
	};

	memcpy(state.registers + UNWIND_R8, low + PERF_REG_X86_IP + 1,
	       (UNWIND_REGISTERS - UNWIND_R8) * sizeof(*low));
	return state;
}

static bool is_in_kernel(const struct sample_record *record)
{
	return (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

static void handle_sample(void *context, const void *data, size_t size)
{
	struct perf_source *source = context;
	struct recording *recording = source->recording;
	const struct sample_record *record = data;
	struct process *process = process_find(recording->processes, record->pid);
	struct unwind_state state = state_of(record);
	size_t filled = size - sizeof(*record);
	bool is_64_bit = record->abi == PERF_SAMPLE_REGS_ABI_64;
	struct raw_stack raw = {
		.end = is_64_bit ? STACK_NO_TABLE : STACK_UNSUPPORTED,
		.frames = &(struct stack_frame){ .address = state.pc },
		.frame_count = 1,
		.resume = &state,
		.slice = { record->copy, state.registers[UNWIND_RSP], filled,
			   .end_if_short = filled < record->copy_size ? STACK_COPY_STOPPED
								      : STACK_COPY_TOO_SHORT },
	};

	/* In an exec or an exit, the registers lead nowhere. */
	if (is_in_kernel(record) && (!filled || (process && !process->epoch)))
		return;
	coverage_add(&source->coverage, recording->period_ns);
	end_exec_if_begun(source, record->pid);
	if (process_is_left_out(recording->processes, record->pid))
		return;
	if (!process) {
		recording_count_loss(recording, 0, LOSS_SAMPLE_UNKNOWN_PROCESS, 1);
		return;
	}
	samples_put(recording, process,
		    process_thread(recording->processes, process, record->tid,
				   thread_name(source, record->tid)),
		    record->time_ns, recording->period_ns, &raw);
}

static void read_sample(void *context, const struct perf_event_header *header)
{
	struct perf_source *source = context;
	const struct sample_record *record = (const void *)header;
	uint64_t filled;

	if (header->type == PERF_RECORD_LOST) {
		uint64_t count = ((const struct lost_record *)header)->count;

		recording_count_loss(source->recording, 0, LOSS_SAMPLE_RING_FULL, count);
		source->coverage.sampled_ns += count * source->recording->period_ns;
	}
	if (header->type != PERF_RECORD_SAMPLE || record->abi == PERF_SAMPLE_REGS_ABI_NONE ||
	    !record->copy_size)
		return;
	memcpy(&filled, record->copy + record->copy_size, sizeof(filled));
	timeline_add(source->timeline, record->time_ns, handle_sample, source, record,
		     sizeof(*record) + filled);
}

static void watch_new_rings(struct perf_source *source)
{
	const GArray *cpus = source->events->cpus;

	for (; source->watched_cpus < cpus->len; source->watched_cpus++)
		for (int ring = 0; ring < TASK_RING_COUNT; ring++)
			wake_on(source->source.wake_fd,
				g_array_index(cpus, struct cpu_rings, source->watched_cpus)
					.fds[ring]);
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct perf_source *source = (struct perf_source *)base;
	const GArray *cpus = source->events->cpus;

	watch_new_rings(source);
	wake_acknowledge(base->wake_fd);
	source->timeline = timeline;
	for (guint i = 0; i < cpus->len; i++) {
		const struct cpu_rings *rings = &g_array_index(cpus, struct cpu_rings, i);

		/* The kernel tells of a loss only with its next record, which may never come. */
		if (perf_buffer_drain(rings->controls[RING_OF_CHANGES], read_change, source) <
		    MMAP_RECORD_MAX_BYTES)
			timeline_add(timeline, now_ns(), handle_overflow, source, NULL, 0);
		perf_buffer_drain(rings->controls[RING_OF_SAMPLES], read_sample, source);
	}
}

static gboolean end_exec_if_due(void *pid, void *value, void *context)
{
	struct perf_source *source = context;
	const struct begun_exec *exec = value;
	bool is_due = source->is_stopped ||
		      (exec->has_vdso && now_ns() - exec->time_ns >= EXEC_PATIENCE_NS);

	if (is_due)
		end_exec(source, GPOINTER_TO_INT(pid), exec);
	return is_due || !process_followed(source->recording->processes, GPOINTER_TO_INT(pid));
}

static void publish(struct source *base)
{
	struct perf_source *source = (struct perf_source *)base;

	g_hash_table_foreach_remove(source->execs, end_exec_if_due, source);
	base->patience_ns = g_hash_table_size(source->execs) ? EXEC_PATIENCE_NS : 0;
	if (!source->is_stopped)
		return;
	source->coverage.cpu_ns = source->events->ended_cpu_ns;
	coverage_report(&source->coverage, source->recording,
			source->events->sees_system_time ? LOSS_SHORT_THREADS : LOSS_SYSTEM_TIME);
}

static void account(struct source *base)
{
	task_events_retire(((struct perf_source *)base)->events, false);
}

static void stop(struct source *base)
{
	struct perf_source *source = (struct perf_source *)base;

	source->is_stopped = true;
	task_events_retire(source->events, true);
}

static void close_source(struct source *base)
{
	struct perf_source *source = (struct perf_source *)base;

	close_fd(&base->wake_fd);
	g_hash_table_unref(source->thread_names);
	g_hash_table_unref(source->execs);
	g_free(source);
}

struct source *perf_source_open(struct recording *recording, struct task_events *events)
{
	struct perf_source *source = g_new(struct perf_source, 1);

	*source = (struct perf_source){
		.source = { .wake_fd = epoll_create1(EPOLL_CLOEXEC),
			    .drain = drain,
			    .publish = publish,
			    .account = account,
			    .stop = stop,
			    .close = close_source },
		.recording = recording,
		.events = events,
		.thread_names = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.execs = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	watch_new_rings(source);
	return &source->source;
}
