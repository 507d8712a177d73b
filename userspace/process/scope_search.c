#include <unistd.h>

#include "process/cgroup.h"
#include "process/description.h"
#include "process/scope.h"

/* A process may join a job just after its start, as an adopted ssh session does. */
#define LOOKS_AT_A_STRANGER 4

enum standing {
	STANDING_UNKNOWN,
	STANDING_STRANGER,
	STANDING_MEMBER,
	STANDING_OURS,
};

struct scope_search {
	const struct scope *scope;
	GHashTable *looks; /* by pid, how often it was found a stranger */
	/* These last for one run. */
	struct processes *known;
	GHashTable *standings, *in_cgroup;
	GArray *found;
};

struct scope_search *scope_search_new(const struct scope *scope)
{
	struct scope_search *search = g_new0(struct scope_search, 1);

	search->scope = scope;
	search->looks = g_hash_table_new(NULL, NULL);
	return search;
}

void scope_search_free(struct scope_search *search)
{
	g_hash_table_unref(search->looks);
	g_free(search);
}

static bool is_in_job(pid_t pid, const char *job)
{
	g_auto(GStrv) environment = NULL;
	g_auto(GStrv) variables = launcher_job_variables(job);

	description_read_environment(pid, &environment);
	for (char **variable = variables; *variable; variable++)
		if (g_strv_contains((const char *const *)environment, *variable))
			return true;
	return false;
}

static bool is_member(const struct scope_search *search, pid_t pid,
		      const struct process_state *state, bool is_child_of_member)
{
	const struct scope *scope = search->scope;

	if (scope->kind == SCOPE_CGROUP)
		return g_hash_table_contains(search->in_cgroup, GINT_TO_POINTER(pid));
	if (scope->kind == SCOPE_ALL || is_child_of_member)
		return true;
	if (scope->kind == SCOPE_JOB)
		return !state->is_kernel_thread && is_in_job(pid, scope->job);
	for (size_t i = 0; i < scope->pids->len; i++)
		if (g_array_index(scope->pids, pid_t, i) == pid)
			return true;
	return false;
}

static enum standing known_standing(const struct scope_search *search, pid_t pid)
{
	/* A shell that ends with exec leaves record its children, so only the collector's are ours.
	 */
	if (!pid || pid == search->scope->self)
		return STANDING_STRANGER;
	if (pid == getpid() || pid == search->scope->helper)
		return STANDING_OURS;
	if (search->known && process_followed(search->known, pid))
		return STANDING_MEMBER;
	return GPOINTER_TO_INT(g_hash_table_lookup(search->standings, GINT_TO_POINTER(pid)));
}

static void set_standing(struct scope_search *search, pid_t pid, enum standing standing)
{
	g_hash_table_insert(search->standings, GINT_TO_POINTER(pid), GINT_TO_POINTER(standing));
}

struct ancestor {
	pid_t pid;
	struct process_state state;
};

static enum standing find_standing(struct scope_search *search, pid_t pid)
{
	g_autoptr(GArray) line = g_array_new(false, false, sizeof(struct ancestor));
	struct ancestor next = { .pid = pid };
	enum standing standing;

	while (!(standing = known_standing(search, next.pid))) {
		/* Set at once, since ids that are used again can make a ring of parents. */
		set_standing(search, next.pid, STANDING_STRANGER);
		if (process_state_read(next.pid, &next.state)) {
			g_array_append_val(line, next);
			next.pid = next.state.parent;
		}
	}
	for (size_t i = line->len; i-- > 0;) {
		const struct ancestor *each = &g_array_index(line, struct ancestor, i);

		if (standing != STANDING_OURS)
			standing = is_member(search, each->pid, &each->state,
					     standing == STANDING_MEMBER)
					   ? STANDING_MEMBER
					   : STANDING_STRANGER;
		set_standing(search, each->pid, standing);
		if (standing == STANDING_MEMBER)
			g_array_append_val(search->found, each->pid);
	}
	return standing;
}

static void search_node(struct scope_search *search)
{
	g_autoptr(GHashTable) earlier_looks = g_steal_pointer(&search->looks);
	g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
	const char *name;

	search->looks = g_hash_table_new(NULL, NULL);
	while (all && (name = g_dir_read_name(all))) {
		void *key = GINT_TO_POINTER(g_ascii_strtoull(name, NULL, 10));
		int looks = GPOINTER_TO_INT(g_hash_table_lookup(earlier_looks, key));

		if (looks == LOOKS_AT_A_STRANGER ||
		    find_standing(search, GPOINTER_TO_INT(key)) != STANDING_MEMBER)
			g_hash_table_insert(search->looks, key,
					    GINT_TO_POINTER(MIN(looks + 1, LOOKS_AT_A_STRANGER)));
	}
}

static void search_cgroup(struct scope_search *search)
{
	GHashTableIter iterator;
	void *pid;

	search->in_cgroup = cgroup_list_processes(search->scope->cgroup);
	g_hash_table_iter_init(&iterator, search->in_cgroup);
	while (g_hash_table_iter_next(&iterator, &pid, NULL))
		find_standing(search, GPOINTER_TO_INT(pid));
	g_clear_pointer(&search->in_cgroup, g_hash_table_unref);
}

GArray *scope_search_run(struct scope_search *search, struct processes *known)
{
	search->known = known;
	search->standings = g_hash_table_new(NULL, NULL);
	search->found = g_array_new(false, false, sizeof(pid_t));
	if (search->scope->kind == SCOPE_CGROUP)
		search_cgroup(search);
	else
		search_node(search);
	g_clear_pointer(&search->standings, g_hash_table_unref);
	return g_steal_pointer(&search->found);
}
