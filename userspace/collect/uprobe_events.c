#include "collect/uprobe_events.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "collect/tracefs.h"
#include "probe_events.h"

#define GROUP "rankflame"

struct uprobe_event {
	int tracefs, cookies_fd;
	char *name;
	uint32_t id;
	GArray *keys; /* of struct traced_probe */
	int keeper;   /* a perf event of our own process, which holds the program for all others */
};

static int send_commands(int tracefs, const char *lines)
{
	/* Never O_TRUNC, which removes everybody's events. */
	cleanup(close_fd) int fd =
		openat(tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);

	return fd < 0 || write(fd, lines, strlen(lines)) < 0 ? -errno : 0;
}

static void undefine(int tracefs, const char *name)
{
	g_autofree char *line = g_strdup_printf("-:" GROUP "/%s\n", name);

	send_commands(tracefs, line);
}

/* An event's name is this, its recording's pid and a number. */
static char *name_prefix(void)
{
	struct stat pids = { 0 };

	stat("/proc/self/ns/pid", &pids);
	return g_strdup_printf("probes_%ju_", (uintmax_t)pids.st_ino);
}

static void remove_abandoned(int tracefs)
{
	g_autofree char *prefix = name_prefix();
	int fd = openat(tracefs, "events/" GROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *group = fd < 0 ? NULL : fdopendir(fd);
	g_autoptr(GPtrArray) abandoned = g_ptr_array_new_with_free_func(g_free);
	const struct dirent *entry;

	if (!group)
		return;
	while ((entry = readdir(group))) {
		const char *name = entry->d_name;
		pid_t pid = g_str_has_prefix(name, prefix) ? atoi(name + strlen(prefix)) : 0;

		if (pid > 0 && (pid == getpid() || (kill(pid, 0) && errno == ESRCH)))
			g_ptr_array_add(abandoned, g_strdup(name));
	}
	closedir(group);
	for (guint i = 0; i < abandoned->len; i++)
		undefine(tracefs, abandoned->pdata[i]);
}

int uprobe_events_open(void)
{
	static gsize is_tidy;
	int tracefs = tracefs_open(NULL);

	/* Only once: later, the events under our own pid are ours. */
	if (tracefs >= 0 && g_once_init_enter(&is_tidy)) {
		remove_abandoned(tracefs);
		g_once_init_leave(&is_tidy, true);
	}
	return tracefs;
}

static int define_probes(const struct uprobe_event *event, const struct uprobe_set *set)
{
	g_autoptr(GString) lines = g_string_new(NULL);

	for (uint32_t i = 0; i < set->count; i++)
		g_string_append_printf(lines, "p:" GROUP "/%s %s:%#" PRIx64 "\n", event->name,
				       set->path, set->offsets[i]);
	return send_commands(event->tracefs, lines->str);
}

static int read_id(struct uprobe_event *event)
{
	g_autofree char *path = g_strdup_printf("events/" GROUP "/%s/id", event->name);
	cleanup(close_fd) int fd = openat(event->tracefs, path, O_RDONLY | O_CLOEXEC);
	char text[16] = "";

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return -errno;
	event->id = atoi(text);
	return 0;
}

static int store_cookies(const struct uprobe_event *event, const struct uprobe_set *set)
{
	int code = 0;

	for (uint32_t i = 0; i < set->count && !code; i++) {
		struct traced_probe key = { event->id, set->offsets[i] };

		g_array_append_val(event->keys, key);
		code = bpf_map_update_elem(event->cookies_fd, &key, &set->cookies[i], BPF_ANY);
	}
	return code;
}

/* The perf event is never enabled: the probes and the program need only that it exists. */
int uprobe_event_open(const struct uprobe_event *event, pid_t pid)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_TRACEPOINT,
					      .size = sizeof(attributes),
					      .config = event->id,
					      .disabled = true };
	int fd = syscall(SYS_perf_event_open, &attributes, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int attach_program(struct uprobe_event *event, int program_fd)
{
	event->keeper = uprobe_event_open(event, getpid());
	if (event->keeper < 0)
		return event->keeper;
	return ioctl(event->keeper, PERF_EVENT_IOC_SET_BPF, program_fd) ? -errno : 0;
}

int uprobe_event_define(int tracefs, int program_fd, int cookies_fd, const struct uprobe_set *set,
			struct uprobe_event **defined)
{
	static unsigned int serial; /* each set of uprobes has a thread of its own */
	g_autofree char *prefix = name_prefix();
	struct uprobe_event *event = g_new(struct uprobe_event, 1);

	*event = (struct uprobe_event){
		.tracefs = tracefs,
		.cookies_fd = cookies_fd,
		.name = g_strdup_printf("%s%d_%u", prefix, getpid(),
					__atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED)),
		.keys = g_array_new(false, false, sizeof(struct traced_probe)),
		.keeper = -1,
	};

	int code;

	if ((code = define_probes(event, set)) || (code = read_id(event)) ||
	    (code = store_cookies(event, set)) || (code = attach_program(event, program_fd)))
		uprobe_event_free(event);
	else
		*defined = event;
	return code;
}

void uprobe_event_free(struct uprobe_event *event)
{
	close_fd(&event->keeper);
	for (guint i = 0; i < event->keys->len; i++)
		bpf_map_delete_elem(event->cookies_fd,
				    &g_array_index(event->keys, struct traced_probe, i));
	undefine(event->tracefs, event->name);
	g_array_unref(event->keys);
	g_free(event->name);
	g_free(event);
}
