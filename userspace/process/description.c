#include "process/description.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "events.h"
#include "process/cgroup.h"

#define PF_KTHREAD 0x00200000
#define PROGRAM_NAME_BYTES 15

/* Of /proc/PID/stat, counted from the one after the name. */
enum stat_field {
	STAT_STATE,
	STAT_PARENT,
	STAT_FLAGS = 6,
	STAT_THREADS = 17,
	STAT_START = 19,
};

static char *path_of(pid_t pid, const char *file)
{
	return g_strdup_printf("/proc/%d/%s", pid, file);
}

static char *read_text(pid_t pid, const char *file)
{
	g_autofree char *path = path_of(pid, file);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	return text;
}

static uint64_t number_in(const char *text)
{
	return g_ascii_strtoull(text, NULL, 10);
}

bool process_state_parse(const char *text, struct process_state *state)
{
	const char *name = strchr(text, '('), *end = strrchr(text, ')');

	if (!name || !end || end < name || end[1] != ' ')
		return false;

	g_auto(GStrv) fields = g_strsplit(end + 2, " ", STAT_START + 2);

	if (g_strv_length(fields) <= STAT_START)
		return false;

	bool is_zombie = fields[STAT_STATE][0] == 'Z' || fields[STAT_STATE][0] == 'X';
	bool has_other_threads = number_in(fields[STAT_THREADS]) > 1;

	*state = (struct process_state){
		.parent = MIN(number_in(fields[STAT_PARENT]), INT32_MAX),
		.start_ticks = number_in(fields[STAT_START]),
		.is_kernel_thread = number_in(fields[STAT_FLAGS]) & PF_KTHREAD,
		.has_ended = is_zombie && !has_other_threads,
		.has_lost_leader = is_zombie && has_other_threads,
	};
	memcpy(state->name, name + 1, MIN((size_t)(end - name - 1), sizeof(state->name) - 1));
	return true;
}

bool process_state_read(pid_t pid, struct process_state *state)
{
	g_autofree char *text = read_text(pid, "stat");

	return text && process_state_parse(text, state) && !state->has_ended;
}

uint64_t process_state_start_ns(const struct process_state *state)
{
	uint64_t since_boot_ns = state->start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
	uint64_t age_ns = clock_read_ns(CLOCK_BOOTTIME) - since_boot_ns, time_ns = now_ns();

	return time_ns - MIN(age_ns, time_ns);
}

pid_t description_memory_id(pid_t pid)
{
	struct process_state state;

	if (!process_state_read(pid, &state) || !state.has_lost_leader)
		return pid;

	g_autofree char *path = path_of(pid, "task");
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
	const char *name;

	while (threads && (name = g_dir_read_name(threads)))
		if ((pid_t)number_in(name) != pid)
			return number_in(name);
	return pid;
}

/* The kernel escapes line breaks in the one field that a process chooses, its name. */
static const char *status_field(const char *status, const char *name)
{
	g_autofree char *label = g_strconcat("\n", name, ":\t", NULL);
	const char *found = status ? strstr(status, label) : NULL;

	return found ? found + strlen(label) : NULL;
}

pid_t description_process_of(pid_t tid)
{
	g_autofree char *status = read_text(tid, "status");
	const char *process = status_field(status, "Tgid");

	return process ? number_in(process) : 0;
}

bool description_read_owner(pid_t pid, struct identity *owner)
{
	g_autofree char *status = read_text(pid, "status");
	const char *user = status_field(status, "Uid"), *group = status_field(status, "Gid");
	const char *groups = status_field(status, "Groups");

	if (!user || !group || !groups)
		return false;

	GArray *list = g_array_new(false, false, sizeof(gid_t));

	for (char *end; g_ascii_isdigit(*groups); groups = end + (*end == ' '))
		g_array_append_vals(list, &(gid_t){ g_ascii_strtoull(groups, &end, 10) }, 1);
	*owner = (struct identity){ .uid = number_in(user),
				    .gid = number_in(group),
				    .group_count = list->len };
	owner->groups = (gid_t *)g_array_free(list, false);
	return true;
}

/* What pattern's first group matches, for g_free(), or NULL. */
static char *find_in(const char *text, GRegex **compiled, const char *pattern)
{
	g_autoptr(GMatchInfo) match = NULL;

	if (!*compiled)
		*compiled = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
	return g_regex_match(*compiled, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

char *description_parse_job(const char *cgroups)
{
	static GRegex *compiled;

	/* Version 1, and version 2. A node's name is in them if it runs several slurmd. */
	return find_in(cgroups, &compiled,
		       "/(?:slurm[^/\n]*/uid_[0-9]+|[^/\n]*slurmstepd\\.scope)"
		       "/job_([0-9]+)(?:/|$)");
}

char *description_parse_sluid_step(const char *cgroups)
{
	static GRegex *compiled;

	return find_in(cgroups, &compiled,
		       "^0::(/.*?slurmstepd\\.scope/s[0-9A-Z]{13}/step_[^/\n]+)/user(?:/|$)");
}

/* A SLUID does not tell the job's id, but the step's daemon has it in its title. */
static char *job_of_step(const char *step)
{
	static GRegex *compiled;
	g_autofree char *path = g_build_filename(step, "slurm", NULL);
	g_autofree char *directory = cgroup_find(path);
	g_autoptr(GHashTable) daemons = directory ? cgroup_list_processes(directory) : NULL;
	g_autoptr(GList) pids = daemons ? g_hash_table_get_keys(daemons) : NULL;
	char *job = NULL;

	for (const GList *pid = pids; pid && !job; pid = pid->next) {
		g_autofree char *title = read_text(GPOINTER_TO_INT(pid->data), "cmdline");

		job = title ? find_in(title, &compiled, "\\Aslurmstepd: \\[([0-9]+)\\.") : NULL;
	}
	return job;
}

static char *job_of_cgroups(const char *cgroups)
{
	g_autofree char *step = description_parse_sluid_step(cgroups);

	return step ? job_of_step(step) : description_parse_job(cgroups);
}

static bool is_allowed(const char *variable)
{
	static GPtrArray *names;
	size_t length = strcspn(variable, "=");

	if (!names)
		names = launcher_variable_names();
	for (size_t i = 0; i < names->len; i++)
		if (!strncmp(names->pdata[i], variable, length) &&
		    !((const char *)names->pdata[i])[length])
			return true;
	return false;
}

static int read_allowed(pid_t pid, GPtrArray *allowed)
{
	g_autofree char *path = path_of(pid, "environ"), *variable = NULL;
	FILE *stream = fopen(path, "re");
	size_t size = 0;

	if (!stream)
		return -errno;
	while (getdelim(&variable, &size, '\0', stream) > 0)
		if (allowed->len < ALLOWED_VARIABLES_MAX && is_allowed(variable))
			g_ptr_array_add(allowed, g_strndup(variable, VARIABLE_BYTES - 1));
	fclose(stream);
	return 0;
}

void description_add_job_of_cgroup(pid_t pid, char ***environment)
{
	g_autofree char *cgroups =
		launcher_read_job(*environment) ? NULL : read_text(pid, "cgroup");
	g_autofree char *job = cgroups ? job_of_cgroups(cgroups) : NULL;

	if (job)
		*environment = g_environ_setenv(*environment, "SLURM_JOB_ID", job, true);
}

int description_read_environment(pid_t pid, char ***environment)
{
	GPtrArray *allowed = g_ptr_array_new();
	int code = read_allowed(pid, allowed);

	/* Without its leader, a process's files belong to root or name no memory. */
	if (!allowed->len && description_memory_id(pid) != pid)
		code = read_allowed(description_memory_id(pid), allowed);
	g_ptr_array_add(allowed, NULL);
	*environment = (char **)g_ptr_array_free(allowed, false);
	description_add_job_of_cgroup(pid, environment);
	return code;
}

static void read_arguments(pid_t pid, struct exec *exec)
{
	g_autofree char *path = path_of(pid, "cmdline");
	cleanup(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[EXEC_ARGUMENT_BYTES + 1];
	ssize_t size = read(fd, text, sizeof(text));

	exec->arguments_were_cut = size > EXEC_ARGUMENT_BYTES;
	exec->arguments = text_split_at_nuls(text, CLAMP(size, 0, EXEC_ARGUMENT_BYTES));
}

static bool has_name(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');

	return !strncmp(slash ? slash + 1 : path, name, PROGRAM_NAME_BYTES);
}

/* The kernel keeps the start of the name that was run, be it a script's, until it is renamed. */
static char *program_path(pid_t pid, const char *name, char **arguments)
{
	for (size_t i = 0; i < 3 && arguments[i]; i++)
		if (has_name(arguments[i], name))
			return g_strdup(arguments[i]);

	g_autofree char *link = path_of(pid, "exe");
	g_autofree char *file = g_file_read_link(link, NULL);

	return file ? mapped_file_path(&(struct mapping_event){ .path = file }) : g_strdup(name);
}

/* The kernel gives root the files of a process that its own user may not inspect. */
static bool is_closed_to(pid_t pid, uid_t uid)
{
	g_autofree char *path = path_of(pid, "environ");
	struct stat file;

	return stat(path, &file) || file.st_uid != uid;
}

bool description_is_open_to(pid_t pid, uid_t uid)
{
	return !is_closed_to(description_memory_id(pid), uid);
}

int description_read(pid_t pid, const struct process_state *state, struct exec *exec)
{
	struct identity owner = { .uid = (uid_t)-1 };

	description_read_owner(pid, &owner);
	*exec = (struct exec){ .pid = pid, .parent_pid = state->parent, .uid = owner.uid };
	identity_release(&owner);
	if (state->is_kernel_thread) {
		/* As in kworker/0:1-events, where all but the start keeps changing. */
		exec->path = g_strndup(state->name, strcspn(state->name, "/"));
		exec->arguments = g_new0(char *, 2);
		exec->arguments[0] = g_strdup_printf("[%s]", state->name);
		exec->environment = g_new0(char *, 1);
		return 0;
	}

	pid_t memory_id = state->has_lost_leader ? description_memory_id(pid) : pid;

	exec->is_privileged = is_closed_to(memory_id, exec->uid);
	read_arguments(memory_id, exec);
	exec->path = program_path(memory_id, state->name, exec->arguments);
	return description_read_environment(pid, &exec->environment);
}

void description_release(struct exec *exec)
{
	g_free((char *)exec->path);
	g_strfreev(exec->arguments);
	g_strfreev(exec->environment);
}
