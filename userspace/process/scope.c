#include "process/scope.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "process/cgroup.h"
#include "process/description.h"

#define JOBS_LISTED_MAX 8

static int check_procfs(struct error *err)
{
	g_autofree char *self = g_file_read_link("/proc/self", NULL);

	if (self && g_ascii_strtoll(self, NULL, 10) == getpid())
		return 0;
	return fail(err, -ENOENT,
		    "/proc is missing, or shows another PID namespace: mount this one's, as "
		    "unshare --mount-proc does");
}

static bool is_closed(pid_t pid)
{
	g_auto(GStrv) environment = NULL;
	int code = description_read_environment(pid, &environment);

	return code == -EACCES || code == -EPERM;
}

/* subject is the start of a sentence, such as "process 12". */
static int refuse_closed(const char *subject, pid_t pid, struct error *err)
{
	struct identity owner = { 0 };

	description_read_owner(pid, &owner);
	identity_release(&owner);

	g_autofree char *name = identity_user_name(owner.uid);

	if (!geteuid())
		return fail(err, -EACCES,
			    "%s is closed even to root here: give the container CAP_SYS_PTRACE, or "
			    "run rankflame outside it",
			    subject);
	if (owner.uid == geteuid())
		return fail(
			err, -EACCES,
			"%s has privileges, or forbids being inspected: run rankflame with sudo",
			subject);
	return fail(err, -EACCES, "%s belongs to another user (%s%.0u): run rankflame with sudo",
		    subject, name ? name : "uid ", name ? 0 : owner.uid);
}

static int check_pid(pid_t *pid, struct error *err)
{
	g_autofree char *subject = g_strdup_printf("process %d", *pid);
	pid_t process = description_process_of(*pid);
	struct process_state state;

	if (!process || !process_state_read(process, &state))
		return fail(err, -ESRCH,
			    "there is no %s on this node, or it has ended: find the job's launcher "
			    "or one of its ranks with ps",
			    subject);
	*pid = process;
	return is_closed(process) ? refuse_closed(subject, process, err) : 0;
}

static GArray *list_members(const struct scope *scope)
{
	struct scope_search *search = scope_search_new(scope);
	GArray *members = scope_search_run(search, NULL);

	scope_search_free(search);
	return members;
}

static int check_any_is_open(const char *subject, const GArray *members, struct error *err)
{
	for (size_t i = 0; i < members->len; i++)
		if (!is_closed(g_array_index(members, pid_t, i)))
			return 0;
	return members->len ? refuse_closed(subject,
					    g_array_index(members, pid_t, members->len - 1), err)
			    : 0;
}

/* For g_free(), or NULL if there are none. */
static char *list_jobs(pid_t self)
{
	g_autoptr(GArray) all = list_members(&(struct scope){ .kind = SCOPE_ALL, .self = self });
	g_auto(GStrv) jobs = g_new0(char *, JOBS_LISTED_MAX + 2);
	size_t count = 0;

	for (size_t i = 0; i < all->len && count <= JOBS_LISTED_MAX; i++) {
		g_auto(GStrv) environment = NULL;

		description_read_environment(g_array_index(all, pid_t, i), &environment);

		const char *job = launcher_read_job(environment);

		if (!job || g_strv_contains((const char *const *)jobs, job))
			continue;
		jobs[count] = g_strdup(count < JOBS_LISTED_MAX ? job : "...");
		count++;
	}
	return count ? g_strjoinv(", ", jobs) : NULL;
}

static int check_job(const struct scope *scope, struct error *err)
{
	g_autofree char *subject = g_strdup_printf("job '%.100s'", scope->job);
	g_autoptr(GArray) members = list_members(scope);

	if (members->len)
		return check_any_is_open(subject, members, err);

	g_autofree char *jobs = list_jobs(scope->self);

	return fail(
		err, -ESRCH,
		"%s has no process on this node (%s%s): run rankflame%s on one of its nodes, or "
		"give --pid",
		subject, jobs ? "jobs here: " : "nor has any other", jobs ? jobs : "",
		geteuid() ? " with sudo" : "");
}

static int check_cgroup(struct scope *scope, struct error *err)
{
	g_autofree char *subject = g_strdup_printf("cgroup '%.500s'", scope->cgroup);
	g_autofree char *given = g_steal_pointer(&scope->cgroup);

	scope->cgroup = cgroup_find(given);
	if (!scope->cgroup)
		return fail(err, -ENOENT,
			    "there is no %s: give a directory under /sys/fs/cgroup, or a path from "
			    "/proc/PID/cgroup",
			    subject);

	g_autoptr(GArray) members = list_members(scope);

	return check_any_is_open(subject, members, err);
}

int scope_check(struct scope *scope, struct error *err)
{
	int code = check_procfs(err);

	scope->self = getpid();
	if (code)
		return code;
	if (scope->kind == SCOPE_JOB)
		return scope->waits ? 0 : check_job(scope, err);
	if (scope->kind == SCOPE_CGROUP)
		return check_cgroup(scope, err);
	if (scope->kind == SCOPE_ALL)
		return geteuid() && is_closed(1) ? fail(err, -EACCES,
							"--all reads every user's processes: run "
							"rankflame with sudo, "
							"or choose your own with --pid or --job")
						 : 0;
	for (size_t i = 0; i < scope->pids->len && !code; i++)
		code = check_pid(&g_array_index(scope->pids, pid_t, i), err);
	return code;
}
