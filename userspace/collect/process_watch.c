#include "collect/process_watch.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/binaries.h"
#include "collect/coverage.h"
#include "collect/listed_mappings.h"
#include "collect/resident_sizes.h"
#include "process/description.h"
#include "process/glimpse.h"
#include "process/procfs.h"

#define LOOK_PAUSE_NS (90 * NS_PER_MS)
/* A process that has run its program for a while is looked at less often. */
#define LOOKS_PER_AGE 4
#define LOOK_PAUSE_MAX_NS NS_PER_S
#define ANCESTORS_MAX 64
/* A program with the timer may use this much before its libraries have started. */
#define UNTIMED_NOTICED_NS (100 * NS_PER_MS)
/* More than the samples that may still come from the program before it. */
#define TIMED_PROVEN_NS (30 * NS_PER_MS)

struct watched {
	pid_t pid;
	int pidfd; /* -1 if there is none: then /proc is asked */
	int status;
	uint64_t exit_ns, look_ns;
	uint64_t file, program; /* its executable's inode, and as in struct agent_hello */
	uint64_t cpu_ns, cpu_at_exec_ns, sampled_ns, sampled_at_exec_ns;
	bool is_gone, has_timer, awaits_hello, is_cpu_final;
};

struct process_watch {
	struct source source;
	struct recording *recording;
	GHashTable *by_pid;
	struct resident_sizes *sizes; /* NULL with --no-memory */
	struct coverage coverage;     /* of the timer */
	uint64_t looked_ns;
	bool has_proc, has_gone, is_stopped;
};

static struct watched *find(const struct process_watch *watch, pid_t pid)
{
	return g_hash_table_lookup(watch->by_pid, GINT_TO_POINTER(pid));
}

static void free_watched(void *watched)
{
	close_fd(&((struct watched *)watched)->pidfd);
	g_free(watched);
}

struct process *process_watch_fork(struct process_watch *watch, pid_t parent_pid, pid_t pid,
				   uint64_t time_ns)
{
	const struct watched *parent = find(watch, parent_pid);
	struct watched *watched = g_new(struct watched, 1);
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.u32 = pid };

	*watched = (struct watched){ .pid = pid,
				     .pidfd = glimpse_open(pid),
				     .status = STATUS_UNKNOWN,
				     .file = parent ? parent->file : glimpse_file(pid),
				     .program = parent ? parent->program : 0,
				     .has_timer = parent && parent->has_timer };
	if (watched->pidfd < 0 ||
	    epoll_ctl(watch->source.wake_fd, EPOLL_CTL_ADD, watched->pidfd, &event))
		close_fd(&watched->pidfd);
	g_hash_table_insert(watch->by_pid, GINT_TO_POINTER(pid), watched);
	return process_fork(watch->recording->processes, parent_pid, pid, time_ns);
}

/* False, with nothing to release, if the process is gone or in the middle of an exec. */
static bool describe(const struct process_watch *watch, pid_t pid, struct exec *exec)
{
	struct process_state state;

	if (!watch->has_proc || !process_state_read(pid, &state))
		return false;
	description_read(pid, &state, exec);
	if (*exec->arguments && process_state_read(pid, &state))
		return true;
	description_release(exec);
	return false;
}

/* file is read before exec is, so that a later look finds a program that began between the two. */
static void take_program(struct process_watch *watch, struct process *process, struct exec *exec,
			 uint64_t file, uint64_t time_ns)
{
	struct watched *watched = find(watch, process->pid);

	exec->time_ns = time_ns;
	process_exec(watch->recording->processes, process, exec);
	description_release(exec);
	watched->file = file;
	watched->cpu_at_exec_ns = watched->cpu_ns;
	watched->sampled_at_exec_ns = watched->sampled_ns;
	watched->look_ns = 0;
	watched->has_timer = false;
}

void process_watch_exec(struct process_watch *watch, struct process *process, uint64_t time_ns,
			const char *name)
{
	uint64_t file = glimpse_file(process->pid);
	struct exec exec;

	if (!describe(watch, process->pid, &exec)) {
		/* If it was in its next exec, a later look must find that. */
		file = 0;
		exec = (struct exec){ .pid = process->pid,
				      .uid = watch->recording->binaries->user->uid,
				      .path = g_strdup(name),
				      .arguments = g_strdupv((char *[]){ (char *)name, NULL }),
				      .arguments_were_cut = true,
				      .environment = g_new0(char *, 1) };
		recording_note(
			watch->recording,
			"Some programs ended before their arguments and ranks could be read, "
			"and count with their parents.");
	}
	take_program(watch, process, &exec, file, time_ns);
}

void process_watch_note_exit(struct process_watch *watch, pid_t pid, uint64_t time_ns)
{
	struct watched *watched = find(watch, pid);

	if (watched)
		watched->exit_ns = time_ns;
}

static void look_for_exec(struct process_watch *watch, struct process *process)
{
	struct watched *watched = find(watch, process->pid);
	uint64_t file = glimpse_file(process->pid);
	struct exec exec;

	if (!file || file == watched->file || !process->epoch ||
	    !describe(watch, process->pid, &exec))
		return;
	process_begin_exec(process);
	listed_mappings_read(watch->recording, process);
	take_program(watch, process, &exec, file, now_ns());
	watched->awaits_hello = true;
}

static struct process *adopt(struct process_watch *watch, pid_t parent_pid, pid_t pid,
			     uint64_t time_ns)
{
	struct process_state state;

	if (watch->has_proc && process_state_read(pid, &state))
		time_ns = MIN(time_ns,
			      process_state_start_ns(&state) + NS_PER_S / sysconf(_SC_CLK_TCK));
	return process_watch_fork(watch, parent_pid, pid, time_ns);
}

static void look_for_children(struct process_watch *watch, pid_t pid)
{
	g_autoptr(GArray) children = glimpse_children(pid);

	for (guint i = 0; i < children->len; i++) {
		pid_t child = g_array_index(children, pid_t, i);
		struct process_state state;

		if (!find(watch, child) && process_state_read(child, &state))
			adopt(watch, pid, child, now_ns());
	}
}

static bool is_living(const struct process_watch *watch, const struct process *process)
{
	return !process->forget_ns && !find(watch, process->pid)->is_gone;
}

void process_watch_catch_up(struct process_watch *watch)
{
	const GPtrArray *current = watch->recording->processes->current;

	for (guint i = 0; watch->has_proc && i < current->len; i++) {
		struct process *process = current->pdata[i];

		if (!is_living(watch, process))
			continue;
		look_for_exec(watch, process);
		listed_mappings_read(watch->recording, process);
		look_for_children(watch, process->pid);
	}
}

/* Takes up all between pid and the nearest of its ancestors that is known. False if none is. */
static bool adopt_line(struct process_watch *watch, pid_t pid, uint64_t time_ns)
{
	pid_t line[ANCESTORS_MAX + 1] = { pid };
	struct process_state state;
	int count = 0;

	while (!find(watch, line[count])) {
		if (count == ANCESTORS_MAX || !watch->has_proc ||
		    !process_state_read(line[count], &state))
			return false;
		line[++count] = state.parent;
	}
	while (count--) {
		struct process *process = adopt(watch, line[count + 1], line[count], time_ns);

		if (count)
			look_for_exec(watch, process);
	}
	return true;
}

void process_watch_greet(struct process_watch *watch, const struct ucred *sender,
			 const struct agent_hello *hello)
{
	uint64_t time_ns = MIN(hello->time_ns, now_ns());

	/* An orphan, or a process that is gone by now, is known only by its user. */
	if (!adopt_line(watch, sender->pid, time_ns)) {
		if (sender->uid != watch->recording->binaries->user->uid || !sender->pid)
			return;
		adopt_line(watch, hello->parent_pid, time_ns);
		if (!find(watch, sender->pid))
			adopt(watch, hello->parent_pid, sender->pid, time_ns);
	}

	struct watched *watched = find(watch, sender->pid);
	struct process *process = process_followed(watch->recording->processes, sender->pid);
	g_autofree char *name = g_strndup(hello->name, sizeof(hello->name));

	if (watched->program != hello->program && !watched->awaits_hello) {
		process_begin_exec(process);
		process_watch_exec(watch, process, time_ns, name);
	}
	watched->program = hello->program;
	watched->awaits_hello = false;
	/* By now a wrapper such as env may have become the program that it runs. */
	watched->has_timer |=
		hello->library == AGENT_OF_TIMER && g_str_has_prefix(process->row.name ?: "", name);
}

void process_watch_count_sample(struct process_watch *watch, const struct process *process,
				uint64_t weight_ns)
{
	coverage_add(&watch->coverage, weight_ns);
	if (process->forget_ns) {
		watch->coverage.cpu_ns += weight_ns;
		return;
	}

	struct watched *watched = find(watch, process->pid);

	watched->sampled_ns += weight_ns;
	watched->has_timer |= watched->sampled_ns >= watched->sampled_at_exec_ns + TIMED_PROVEN_NS;
}

void process_watch_count_usage(struct process_watch *watch, const struct process *process,
			       const struct agent_usage *usage)
{
	struct memory_event end = { .action = MEMORY_EXIT, .size = usage->peak_bytes };

	if (watch->sizes)
		resident_sizes_add_event(watch->sizes, process, usage->record.time_ns, &end);
	if (process->forget_ns)
		return;

	struct watched *watched = find(watch, process->pid);

	watched->cpu_ns = MAX(watched->cpu_ns, usage->cpu_ns);
	watched->exit_ns = MIN(usage->record.time_ns, now_ns());
	watched->is_cpu_final = true;
}

static void read_cpu_time(const struct process_watch *watch, struct watched *watched)
{
	if (watch->recording->has_timer)
		watched->cpu_ns = MAX(watched->cpu_ns, process_cpu_ns(watched->pid));
}

static void mark_gone(struct process_watch *watch, struct watched *watched)
{
	if (watched->is_gone)
		return;
	read_cpu_time(watch, watched);
	watched->status = glimpse_status(watched->pid, watched->pidfd, watch->has_proc);
	watched->is_gone = watch->has_gone = true;
}

static void look_for_end(void *pid G_GNUC_UNUSED, void *value, void *watch)
{
	struct watched *watched = value;

	if (glimpse_has_ended(watched->pid, watched->pidfd))
		mark_gone(watch, watched);
}

static void look_for_end_without_pidfd(void *pid, void *watched, void *watch)
{
	if (((const struct watched *)watched)->pidfd < 0)
		look_for_end(pid, watched, watch);
}

static void drain(struct source *base, struct timeline *timeline G_GNUC_UNUSED)
{
	struct process_watch *watch = (struct process_watch *)base;
	struct epoll_event event;

	while (epoll_wait(base->wake_fd, &event, 1, 0) == 1) {
		struct watched *watched = find(watch, (pid_t)event.data.u32);

		if (watched)
			look_for_end(NULL, watched, watch);
	}
	g_hash_table_foreach(watch->by_pid, look_for_end_without_pidfd, watch);
}

static void add_to_coverage(struct process_watch *watch, const struct process *process,
			    const struct watched *watched)
{
	if (!watch->recording->has_timer || process->is_left_out)
		return;
	watch->coverage.cpu_ns +=
		watched->is_cpu_final ? watched->cpu_ns : MAX(watched->cpu_ns, watched->sampled_ns);
	if (!watched->has_timer && watched->cpu_ns >= watched->cpu_at_exec_ns + UNTIMED_NOTICED_NS)
		recording_note(watch->recording,
			       "%s ran without the timer, and has no samples. It must be linked "
			       "dynamically, keep LD_PRELOAD and " AGENT_COLLECTOR_VARIABLE
			       " in its environment, share the network namespace, and start under "
			       "no seccomp filter that rankflame lacks.",
			       process->row.name ?: "A program");
}

static gboolean end_if_gone(void *pid G_GNUC_UNUSED, void *value, void *context)
{
	struct process_watch *watch = context;
	const struct watched *watched = value;
	struct process *process = process_followed(watch->recording->processes, watched->pid);

	if (watched->is_gone || watch->is_stopped)
		add_to_coverage(watch, process, watched);
	if (watched->is_gone)
		process_exit(watch->recording->processes, process, watched->exit_ns ?: now_ns(),
			     watched->status);
	return watched->is_gone;
}

/* The timer's library is in most programs, and this is for the others. */
static void look_at_all(struct process_watch *watch)
{
	const GPtrArray *current = watch->recording->processes->current;
	uint64_t time_ns = now_ns();

	for (guint i = 0; watch->has_proc && i < current->len; i++) {
		struct process *process = current->pdata[i];
		struct watched *watched = find(watch, process->pid);

		if (!is_living(watch, process) ||
		    (watched->look_ns > time_ns && !watch->is_stopped))
			continue;
		look_for_exec(watch, process);
		read_cpu_time(watch, watched);
		look_for_children(watch, process->pid);
		watched->look_ns =
			time_ns + MIN((time_ns - MIN(process->epoch, time_ns)) / LOOKS_PER_AGE,
				      LOOK_PAUSE_MAX_NS);
	}
}

static void publish(struct source *base)
{
	struct process_watch *watch = (struct process_watch *)base;
	bool is_due = watch->is_stopped || now_ns() - watch->looked_ns >= LOOK_PAUSE_NS;

	if (watch->is_stopped)
		g_hash_table_foreach(watch->by_pid, look_for_end, watch);
	if (is_due && watch->recording->has_timer)
		look_at_all(watch);
	if (watch->has_gone || watch->is_stopped)
		g_hash_table_foreach_remove(watch->by_pid, end_if_gone, watch);
	watch->has_gone = false;
	if (is_due && watch->sizes)
		resident_sizes_poll(watch->sizes, watch->is_stopped);
	if (is_due)
		watch->looked_ns = now_ns();
	if (watch->is_stopped && watch->recording->has_timer)
		coverage_report(&watch->coverage, watch->recording, LOSS_UNTIMED);
}

static void account(struct source *base)
{
	struct process_watch *watch = (struct process_watch *)base;

	if (watch->sizes)
		resident_sizes_poll(watch->sizes, false);
}

static void stop(struct source *base)
{
	((struct process_watch *)base)->is_stopped = true;
}

static void close_source(struct source *base)
{
	struct process_watch *watch = (struct process_watch *)base;

	g_clear_pointer(&watch->sizes, resident_sizes_free);
	g_hash_table_unref(watch->by_pid);
	close_fd(&base->wake_fd);
	g_free(watch);
}

struct source *process_watch_open(struct recording *recording)
{
	struct process_watch *watch = recording->watch = g_new(struct process_watch, 1);

	*watch = (struct process_watch){
		.source = { .wake_fd = epoll_create1(EPOLL_CLOEXEC),
			    .drain = drain,
			    .publish = publish,
			    .account = account,
			    .stop = stop,
			    .close = close_source },
		.recording = recording,
		.by_pid = g_hash_table_new_full(NULL, NULL, NULL, free_watched),
		.sizes = recording->has_memory ? resident_sizes_new(recording) : NULL,
		.has_proc = procfs_is_ours(),
	};
	if (!watch->has_proc)
		recording_note(recording,
			       "Ranks and arguments are unseen, because /proc is not that "
			       "of this PID namespace: mount one.");
	return &watch->source;
}
