#include "collect/lifecycle_source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "collect/bpf_support.h"
#include "collect/ring.h"
#include "events.h"
#include "lifecycle.skel.h"
#include "process/cgroup.h"
#include "process/description.h"
#include "process/procfs.h"

struct lifecycle_source {
	struct source source;
	struct recording *recording;
	struct timeline *timeline; /* during a drain */
	struct lifecycle_bpf *bpf;
	struct ring ring;
	uint64_t lost_events_seen, lost_processes_seen;
};

static void handle_exec(struct processes *processes, const struct exec_event *event)
{
	const char *text = (const char *)(event + 1);
	g_autofree char *path = g_strndup(text, event->path_size);
	g_auto(GStrv) arguments =
		text_split_at_nuls(text + event->path_size, event->arguments_size);
	g_auto(GStrv) environment = text_split_at_nuls(
		text + event->path_size + event->arguments_size, event->environment_size);

	if (processes->owners)
		description_add_job_of_cgroup(event->header.pid, &environment);

	struct exec exec = { .time_ns = event->header.time_ns,
			     .pid = event->header.pid,
			     .parent_pid = event->parent_pid,
			     .uid = event->uid,
			     .path = path,
			     .arguments = arguments,
			     .arguments_were_cut = event->arguments_were_cut,
			     .is_privileged = event->is_privileged,
			     .environment = environment };
	struct process *process = process_followed(processes, exec.pid);

	if (!process)
		process = process_fork(processes, exec.parent_pid, exec.pid, exec.time_ns);
	if (process->epoch) {
		/* The start of this exec went unseen, and so did the mappings that it made. */
		process_begin_exec(process);
		procfs_read_mappings(processes, process);
	}
	process_exec(processes, process, &exec);
}

static void handle_event(void *context, const void *data, size_t size G_GNUC_UNUSED)
{
	struct processes *processes = context;
	const struct event_header *header = data;
	struct process *process;

	if (header->kind == EVENT_FORK)
		process_fork(processes, ((const struct fork_event *)data)->parent_pid, header->pid,
			     header->time_ns);
	else if (header->kind == EVENT_EXEC)
		handle_exec(processes, data);
	else if ((process = process_followed(processes, header->pid)))
		process_exit(processes, process, header->time_ns,
			     ((const struct exit_event *)data)->status);
}

static void read_event(void *context, const void *data, size_t size)
{
	struct lifecycle_source *source = context;

	timeline_add(source->timeline, ((const struct event_header *)data)->time_ns, handle_event,
		     source->recording->processes, data, size);
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct lifecycle_source *source = (struct lifecycle_source *)base;

	source->timeline = timeline;
	ring_drain(&source->ring, read_event, source);
}

static void account(struct source *base)
{
	struct lifecycle_source *source = (struct lifecycle_source *)base;

	recording_count_loss(source->recording, 0, LOSS_PROCESS_EVENTS,
			     growth(&source->lost_events_seen, source->bpf->bss->lost_events));
	recording_count_loss(
		source->recording, 0, LOSS_TOO_MANY_PROCESSES,
		growth(&source->lost_processes_seen, source->bpf->bss->lost_processes));
}

static void stop(struct source *base)
{
	lifecycle_bpf__detach(((struct lifecycle_source *)base)->bpf);
}

static void close_source(struct source *base)
{
	struct lifecycle_source *source = (struct lifecycle_source *)base;

	ring_unmap(&source->ring);
	lifecycle_bpf__destroy(source->bpf);
	g_free(source);
}

static int add_to_set(const struct bpf_map *set, const void *key)
{
	uint8_t present = true;

	return bpf_map_update_elem(bpf_map__fd(set), key, &present, BPF_ANY);
}

static int allow_variables(const struct lifecycle_bpf *bpf)
{
	g_autoptr(GPtrArray) names = launcher_variable_names();
	int code = 0;

	for (size_t i = 0; i < names->len && !code; i++) {
		char key[VARIABLE_NAME_BYTES] = { 0 };

		g_strlcpy(key, names->pdata[i], sizeof(key));
		code = add_to_set(bpf->maps.allowed_variables, key);
	}
	return code;
}

static int want_job(const struct lifecycle_bpf *bpf, const char *job)
{
	g_auto(GStrv) variables = launcher_job_variables(job);
	int code = 0;

	for (char **variable = variables; *variable && !code; variable++) {
		char key[JOB_VARIABLE_BYTES] = { 0 };

		g_strlcpy(key, *variable, sizeof(key));
		code = add_to_set(bpf->maps.job_variables, key);
	}
	return code;
}

static int want_cgroup(const struct lifecycle_bpf *bpf, const char *directory)
{
	cleanup(close_fd) int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno
		      : bpf_map_update_elem(bpf_map__fd(bpf->maps.wanted_cgroup), &(uint32_t){ 0 },
					    &fd, BPF_ANY);
}

static void set_scope(struct lifecycle_bpf *bpf, const struct scope *scope)
{
	bpf->rodata->collector_pid = getpid();
	bpf->rodata->wants_all = scope->kind == SCOPE_ALL;
	bpf->rodata->wants_job = scope->kind == SCOPE_JOB;
	bpf->rodata->wants_cgroup =
		scope->kind == SCOPE_CGROUP && cgroup_is_version_2(scope->cgroup);
	if (scope->kind == SCOPE_COMMAND) {
		bpf_program__set_autoload(bpf->progs.adopt, false);
		bpf_map__set_max_entries(bpf->maps.adoptions, 1);
	}
}

static int load(struct lifecycle_source *source, int targets_fd, const struct scope *scope)
{
	struct stat pid_namespace;
	int code;

	if (stat("/proc/self/ns/pid", &pid_namespace) || !(source->bpf = lifecycle_bpf__open()))
		return -errno;
	source->bpf->rodata->collector_pid_namespace = pid_namespace.st_ino;
	set_scope(source->bpf, scope);
	if ((code = bpf_map__reuse_fd(source->bpf->maps.targets, targets_fd)) ||
	    (code = lifecycle_bpf__load(source->bpf)) || (code = allow_variables(source->bpf)) ||
	    (source->bpf->rodata->wants_job && (code = want_job(source->bpf, scope->job))) ||
	    (source->bpf->rodata->wants_cgroup && (code = want_cgroup(source->bpf, scope->cgroup))))
		return code;
	source->source.wake_fd = bpf_map__fd(source->bpf->maps.lifecycle_ring);
	code = ring_map(&source->ring, source->source.wake_fd, LIFECYCLE_RING_BYTES);
	return code ? code : lifecycle_bpf__attach(source->bpf);
}

int lifecycle_source_open(struct recording *recording, int targets_fd, const struct scope *scope,
			  struct source **opened, struct error *err)
{
	struct lifecycle_source *source = g_new0(struct lifecycle_source, 1);

	source->source = (struct source){
		.drain = drain, .account = account, .stop = stop, .close = close_source
	};
	source->recording = recording;

	int code = load(source, targets_fd, scope);

	if (code) {
		close_source(&source->source);
		return bpf_explain(err, code, "load the BPF programs that follow processes");
	}
	*opened = &source->source;
	return 0;
}

int lifecycle_source_invite(struct source *base, pid_t pid, struct error *err)
{
	struct lifecycle_source *source = (struct lifecycle_source *)base;
	int code = add_to_set(source->bpf->maps.invited, &pid);

	if (code)
		return bpf_explain(err, code, "add the command to a BPF map");
	process_fork(source->recording->processes, 0, pid, now_ns());
	return 0;
}

static int visit_all_tasks(const struct bpf_link *iterator)
{
	cleanup(close_fd) int fd = bpf_iter_create(bpf_link__fd(iterator));
	ssize_t size = -1;
	char nothing;

	/* The kernel pauses after a million tasks. */
	while (fd >= 0 && (size = read(fd, &nothing, 1)) < 0 && (errno == EAGAIN || errno == EINTR))
		;
	return size < 0 ? -errno : 0;
}

int lifecycle_source_adopt(struct source *base, const GArray *pids, uint64_t *epochs,
			   struct error *err)
{
	struct lifecycle_source *source = (struct lifecycle_source *)base;
	int map = bpf_map__fd(source->bpf->maps.adoptions);
	uint64_t too_many = 0;

	memset(epochs, 0, pids->len * sizeof(*epochs));
	for (size_t i = 0; i < pids->len; i++)
		too_many += bpf_map_update_elem(map, &g_array_index(pids, pid_t, i), &epochs[i],
						BPF_ANY) != 0;
	recording_count_loss(source->recording, 0, LOSS_TOO_MANY_PROCESSES, too_many);

	int code = visit_all_tasks(source->bpf->links.adopt);

	for (size_t i = 0; i < pids->len; i++)
		if (!bpf_map_lookup_elem(map, &g_array_index(pids, pid_t, i), &epochs[i]))
			bpf_map_delete_elem(map, &g_array_index(pids, pid_t, i));
	return code ? bpf_explain(err, code, "look through the running processes") : 0;
}
