#include "collect/attach_source.h"

#include <errno.h>

#include "base/clock.h"
#include "collect/binaries.h"
#include "collect/lifecycle_source.h"
#include "collect/unseen.h"
#include "process/description.h"
#include "process/procfs.h"

#define ANCESTORS_MAX 64
#define CGROUP_SEARCH_NS (250 * NS_PER_MS)
#define JOB_SEARCH_NS NS_PER_S
#define ENDLESS_SEARCH_NS (1500 * NS_PER_MS)
/* A search may take this share of a CPU, however large the cgroup's tree. */
#define SEARCH_SHARE 100

struct attach_source {
	struct source source;
	struct recording *recording;
	struct source *lifecycle;
	struct scope_search *search;
	uint64_t pause_ns, next_search_ns;
	GHashTable *roles_above; /* by pid, those of ancestors that are not followed */
	unsigned int newcomers;
	int code;
	struct error err;
};

struct adoption {
	pid_t pid;
	uint64_t epoch;
};

static bool find_role(struct attach_source *source, pid_t pid, struct role **role)
{
	const struct process *process = process_followed(source->recording->processes, pid);

	*role = process ? process->role
			: g_hash_table_lookup(source->roles_above, GINT_TO_POINTER(pid));
	return *role;
}

/* The innermost launcher wins, so a rank's ancestors are read too, though not recorded. */
static struct role *role_of_ancestor(struct attach_source *source, pid_t pid)
{
	struct exec line[ANCESTORS_MAX];
	struct process_state state;
	struct role *role = NULL;
	size_t count = 0;

	while (!find_role(source, pid, &role) && count < ANCESTORS_MAX &&
	       process_state_read(pid, &state)) {
		description_read(pid, &state, &line[count++]);
		pid = state.parent;
	}
	while (count--) {
		role = exec_role(&line[count], role);
		g_hash_table_insert(source->roles_above, GINT_TO_POINTER(line[count].pid), role);
		description_release(&line[count]);
	}
	return role;
}

static void handle_adoption(void *context, const void *data, size_t size G_GNUC_UNUSED)
{
	struct attach_source *source = context;
	struct recording *recording = source->recording;
	const struct adoption *adoption = data;
	struct process_state state;
	struct exec exec;

	if (!process_state_read(adoption->pid, &state))
		return;
	if (description_read(adoption->pid, &state, &exec) == -EACCES)
		recording_note(recording,
			       "Some processes are closed to the user who recorded, so their ranks "
			       "and names are unseen: record with sudo.");
	exec.time_ns = adoption->epoch;

	struct process *process =
		process_adopt(recording->processes, &exec, process_state_start_ns(&state),
			      role_of_ancestor(source, state.parent));

	description_release(&exec);
	if (state.is_kernel_thread)
		return;
	procfs_read_mappings(recording->processes, process);
	for (size_t i = 0; i < process->space->mappings->len && !process->is_left_out; i++)
		unseen_check_mapping(recording, process,
				     address_space_at(process->space, i)->binary->path);
}

static void adopt(struct attach_source *source, const GArray *pids, struct timeline *timeline)
{
	g_autofree uint64_t *epochs = g_new(uint64_t, pids->len);
	/* Before any event of theirs. /proc is read later, so no mapping falls between the two. */
	uint64_t time_ns = now_ns();

	source->code = lifecycle_source_adopt(source->lifecycle, pids, epochs, &source->err);
	if (source->code)
		recording_note(source->recording,
			       "Processes that joined the job may be unseen, because %s.",
			       source->err.text);
	for (size_t i = 0; i < pids->len; i++) {
		struct adoption adoption = { g_array_index(pids, pid_t, i), epochs[i] };

		if (!adoption.epoch)
			continue;
		timeline_add(timeline, time_ns, handle_adoption, source, &adoption,
			     sizeof(adoption));
		source->newcomers++;
	}
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct attach_source *source = (struct attach_source *)base;
	uint64_t start_ns = now_ns(), cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

	base->patience_ns = 0;
	g_hash_table_remove_all(source->roles_above);
	if (start_ns < source->next_search_ns)
		return;

	g_autoptr(GArray) pids = scope_search_run(source->search, source->recording->processes);

	cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	source->next_search_ns = source->pause_ns ? start_ns + CLAMP(cpu_ns * SEARCH_SHARE,
								     source->pause_ns, 2 * NS_PER_S)
						  : UINT64_MAX;
	source->newcomers = 0;
	if (pids->len)
		adopt(source, pids, timeline);
	if (source->newcomers)
		base->patience_ns = NS_PER_MS;
}

static void stop(struct source *base)
{
	((struct attach_source *)base)->next_search_ns = UINT64_MAX;
}

static void close_source(struct source *base)
{
	struct attach_source *source = (struct attach_source *)base;

	scope_search_free(source->search);
	g_hash_table_unref(source->roles_above);
	g_free(source);
}

struct source *attach_source_open(struct recording *recording, const struct scope *scope,
				  struct source *lifecycle)
{
	struct attach_source *source = g_new0(struct attach_source, 1);

	source->source = (struct source){
		.wake_fd = -1, .drain = drain, .stop = stop, .close = close_source
	};
	source->recording = recording;
	source->lifecycle = lifecycle;
	source->search = scope_search_new(scope);
	source->roles_above = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)role_unref);
	/* Only these two can be entered by being moved, which no event tells of. */
	if (scope->kind == SCOPE_CGROUP)
		source->pause_ns = recording->is_endless ? ENDLESS_SEARCH_NS : CGROUP_SEARCH_NS;
	else if (scope->kind == SCOPE_JOB)
		source->pause_ns = JOB_SEARCH_NS;
	return &source->source;
}

void attach_source_ask_to_search(struct source *base)
{
	((struct attach_source *)base)->next_search_ns = 0;
}

unsigned int attach_source_newcomers(const struct source *base)
{
	return ((const struct attach_source *)base)->newcomers;
}

int attach_source_trouble(const struct source *base, struct error *err)
{
	const struct attach_source *source = (const struct attach_source *)base;

	return source->code ? fail(err, source->code, "%s", source->err.text) : 0;
}
