#include "collect/lifecycle_source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/bpf_support.h"
#include "collect/ring.h"
#include "events.h"
#include "lifecycle.skel.h"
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
	struct exec exec = { .time_ns = event->header.time_ns,
			     .pid = event->header.pid,
			     .parent_pid = event->parent_pid,
			     .uid = event->uid,
			     .path = path,
			     .arguments = arguments,
			     .arguments_were_cut = event->arguments_were_cut,
			     .environment = environment };
	struct process *process = process_find_living(processes, exec.pid);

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
	else if ((process = process_find_living(processes, header->pid)))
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

static int load(struct lifecycle_source *source, int targets_fd)
{
	struct stat pid_namespace;
	int code;

	if (stat("/proc/self/ns/pid", &pid_namespace) || !(source->bpf = lifecycle_bpf__open()))
		return -errno;
	source->bpf->rodata->collector_pid_namespace = pid_namespace.st_ino;
	if ((code = bpf_map__reuse_fd(source->bpf->maps.targets, targets_fd)) ||
	    (code = lifecycle_bpf__load(source->bpf)) || (code = allow_variables(source->bpf)))
		return code;
	source->source.wake_fd = bpf_map__fd(source->bpf->maps.lifecycle_ring);
	code = ring_map(&source->ring, source->source.wake_fd, LIFECYCLE_RING_BYTES);
	return code ? code : lifecycle_bpf__attach(source->bpf);
}

int lifecycle_source_open(struct recording *recording, int targets_fd, struct source **opened,
			  struct error *err)
{
	struct lifecycle_source *source = g_new0(struct lifecycle_source, 1);

	source->source =
		(struct source){ .drain = drain, .account = account, .close = close_source };
	source->recording = recording;

	int code = load(source, targets_fd);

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
