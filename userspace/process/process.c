#include "process/process.h"

#include <string.h>
#include <sys/wait.h>

#include "analyze/rank_list.h"
#include "base/clock.h"
#include "collect/binaries.h"
#include "process/description.h"
#include "process/owners.h"

/* Its last samples and GPU events follow its exit, and a script may run the same program again. */
#define LINGER_NS (2 * NS_PER_S)
#define DEPARTED_MAX 4096
#define LAUNCHES_MAX 4096

struct thread {
	uint32_t id;
	char name[16];
};

struct launch {
	pid_t spawner;
	unsigned int number;
};

struct processes *processes_new(struct store_writer *store, struct binaries *binaries)
{
	struct processes *processes = g_new0(struct processes, 1);

	processes->store = store;
	processes->binaries = binaries;
	processes->by_pid = g_hash_table_new(NULL, NULL);
	processes->named_users = g_hash_table_new(NULL, NULL);
	processes->launches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	processes->current = g_ptr_array_new();
	return processes;
}

static void release_memory(struct process *process)
{
	g_clear_pointer(&process->space, address_space_unref);
	g_clear_pointer(&process->threads, g_hash_table_unref);
}

static void set_names(struct process *process, char *name, char *command)
{
	g_free((char *)process->row.name);
	g_free((char *)process->row.command);
	process->row.name = name;
	process->row.command = command;
}

static void process_free(void *data)
{
	struct process *process = data;

	release_memory(process);
	role_unref(process->role);
	set_names(process, NULL, NULL);
	g_free(process);
}

void processes_free(struct processes *processes)
{
	if (!processes)
		return;
	g_ptr_array_set_free_func(processes->current, process_free);
	g_ptr_array_unref(processes->current);
	g_queue_clear_full(&processes->departed, process_free);
	g_hash_table_unref(processes->by_pid);
	g_hash_table_unref(processes->named_users);
	g_hash_table_unref(processes->launches);
	g_free(processes);
}

static struct process *look_up(struct processes *processes, pid_t pid)
{
	return g_hash_table_lookup(processes->by_pid, GINT_TO_POINTER(pid));
}

bool process_is_left_out(struct processes *processes, pid_t pid)
{
	const struct process *process = look_up(processes, pid);

	return process && process->is_left_out;
}

struct process *process_find(struct processes *processes, pid_t pid)
{
	struct process *process = look_up(processes, pid);

	return process && !process->is_left_out ? process : NULL;
}

struct process *process_followed(struct processes *processes, pid_t pid)
{
	struct process *process = look_up(processes, pid);

	return process && !process->forget_ns ? process : NULL;
}

struct process *process_find_living(struct processes *processes, pid_t pid)
{
	struct process *process = process_followed(processes, pid);

	return process && !process->is_left_out ? process : NULL;
}

static void name_user(struct processes *processes, int64_t uid)
{
	if (uid == STORE_NONE || !g_hash_table_add(processes->named_users, GUINT_TO_POINTER(uid)))
		return;

	g_autofree char *name = identity_user_name(uid);

	if (name)
		store_put_user(processes->store, &(struct user_row){ uid, name });
}

static int64_t if_given(int64_t number)
{
	return number < 0 ? STORE_NONE : number;
}

/* Nothing of it may reach the store. A command that has only been invited has no user yet. */
static bool is_foreign(const struct processes *processes, const struct process *process)
{
	return processes->only_uid && (process->row.uid != processes->only_uid ||
				       process->row.private_until_ns == INT64_MAX);
}

static void put_row(struct processes *processes, struct process *process)
{
	static const struct rank_claim no_rank = { .rank = -1, .local_rank = -1, .size = -1 };
	const struct rank_claim *rank = role_rank(process->role);
	struct process_row row = process->row;

	rank = rank ? rank : &no_rank;
	process->is_outside = is_foreign(processes, process) ||
			      (rank->world && !g_strcmp0(rank->world, processes->own_world));
	process->is_left_out =
		process->is_outside ||
		(processes->chosen_ranks && !rank_list_has(processes->chosen_ranks, rank->rank));
	process->is_stored |= !process->is_left_out;
	if (!process->is_stored || is_foreign(processes, process))
		return;
	name_user(processes, row.uid);
	row.job = process->role ? process->role->job : NULL;
	row.is_launcher = process->role && process->role->is_launcher;
	row.world = rank->world;
	row.launcher = rank->launcher;
	row.rank = if_given(rank->rank);
	row.local_rank = if_given(rank->local_rank);
	row.world_size = if_given(rank->size);
	store_put_process(processes->store, &row);
}

static void mark_ended(struct process *process)
{
	process->forget_ns = now_ns() + LINGER_NS;
	process->republish_ns = 0;
}

static struct process *add_process(struct processes *processes, const struct process *parent,
				   pid_t pid, uint64_t time_ns)
{
	struct process *unseen_to_end = process_followed(processes, pid);
	struct process *process = g_new0(struct process, 1);

	if (unseen_to_end)
		mark_ended(unseen_to_end);
	process->id = ++processes->last_process;
	process->pid = pid;
	process->epoch = time_ns;
	process->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	process->space = parent ? address_space_ref(parent->space) : address_space_new();
	process->role = parent ? role_ref(parent->role) : NULL;
	process->owner = parent ? parent->owner : NULL;
	process->has_heap_agent = parent && parent->has_heap_agent;
	process->row = (struct process_row){
		.id = process->id,
		.parent = parent && parent->is_stored ? parent->id : 0,
		.pid = pid,
		.uid = parent ? parent->row.uid : STORE_NONE,
		.name = parent ? g_strdup(parent->row.name) : NULL,
		.command = parent ? g_strdup(parent->row.command) : NULL,
		.start_ns = time_ns,
		.end_ns = STORE_NONE,
		.exit_code = STORE_NONE,
		.exit_signal = STORE_NONE,
		.private_until_ns =
			parent && parent->row.private_until_ns == INT64_MAX ? INT64_MAX : 0,
	};
	g_hash_table_insert(processes->by_pid, GINT_TO_POINTER(pid), process);
	g_ptr_array_add(processes->current, process);
	return process;
}

struct process *process_fork(struct processes *processes, pid_t parent_pid, pid_t pid,
			     uint64_t time_ns)
{
	struct process *process =
		add_process(processes, look_up(processes, parent_pid), pid, time_ns);

	put_row(processes, process);
	return process;
}

void process_begin_exec(struct process *process)
{
	address_space_unref(process->space);
	process->space = address_space_new();
	process->epoch = 0;
	process->has_heap_agent = false;
	process->program_count++;
	process->republish_ns = 0;
}

void process_map(struct processes *processes, struct process *process,
		 const struct mapping_event *event)
{
	bool is_program = !process->space->mappings->len;
	struct mapping_event owned = *event;

	/* An exec that makes it the user's is reported only after its first mappings. */
	if (is_foreign(processes, process) &&
	    (process->epoch || !description_is_open_to(process->pid, processes->only_uid)))
		return;
	if (is_program && processes->owners &&
	    (owned.owner = owners_find(processes->owners, process->pid)))
		process->owner = owned.owner;
	owned.owner = process->owner;

	struct binary *binary = binaries_open(processes->binaries, &owned);
	bool is_in_file = mapped_code_origin(event) == CODE_IN_FILE;

	/* Other tables wait for a sample that needs them, but the program's frames may be too
	 * large for a slice. Of the processes that were there before us, most are idle. */
	if (is_program && (!process->epoch || role_rank(process->role)))
		binary_load_table(binary);
	address_space_map(&process->space,
			  (struct mapping){ .start = event->start,
					    .end = event->end,
					    .file_offset = is_in_file ? event->file_offset : 0,
					    .binary = binary,
					    .serial = ++processes->last_serial,
					    .mapped_ns = event->time_ns });
	process->has_heap_agent |= binary->is_heap_agent;
	binary_unref(binary);
	process->republish_ns = 0;
}

static void put_rows_of_dissolved(struct processes *processes, struct process *process)
{
	if (process->role && process->role->rank && process->role->rank->is_dissolved)
		put_row(processes, process);
}

static char *command_text(const struct exec *exec)
{
	g_autofree char *text = g_strjoinv(" ", exec->arguments);

	return g_strconcat(text, exec->arguments_were_cut ? "..." : NULL, NULL);
}

/* A launcher may name every launch alike, as torchrun does by default. Later ones get a number. */
static void number_launch(struct processes *processes, struct rank_claim *claim, pid_t spawner)
{
	struct launch *launch = g_hash_table_lookup(processes->launches, claim->world);

	if (!launch) {
		launch = g_memdup2(&(struct launch){ spawner, 1 }, sizeof(*launch));
		g_hash_table_insert(processes->launches, g_strdup(claim->world), launch);
	} else if (launch->spawner != spawner && !process_followed(processes, launch->spawner)) {
		*launch = (struct launch){ spawner, launch->number + 1 };
	}
	if (launch->number == 1)
		return;

	g_autofree char *name = claim->world;

	claim->world = g_strdup_printf("%s+%u", name, launch->number);
}

static struct program program_of(const struct exec *exec, const struct role *above)
{
	const char *slash = strrchr(exec->path, '/');

	return (struct program){ .name = slash ? slash + 1 : exec->path,
				 .arguments = exec->arguments,
				 .environment = exec->environment,
				 .pid = exec->pid,
				 .spawner = above ? above->origin : exec->parent_pid };
}

struct role *exec_role(const struct exec *exec, const struct role *above)
{
	struct program program = program_of(exec, above);
	bool dissolved;

	return role_after_exec(above, &program, &dissolved);
}

static void change_user(struct process_row *row, const struct exec *exec)
{
	int64_t uid = exec->uid == (uid_t)-1 ? STORE_NONE : exec->uid;

	if (exec->is_privileged)
		row->private_until_ns = INT64_MAX;
	else if (row->private_until_ns == INT64_MAX || uid != row->uid)
		row->private_until_ns = (int64_t)exec->time_ns;
	row->uid = uid;
}

static void take_program(struct processes *processes, struct process *process,
			 const struct exec *exec, const struct role *above,
			 bool is_new_launch_possible)
{
	struct program program = program_of(exec, above);
	struct role *inherited = process->role;
	bool dissolved;

	set_names(process, g_strdup(program.name), command_text(exec));
	process->role = role_after_exec(inherited, &program, &dissolved);
	if (is_new_launch_possible && process->role->rank &&
	    (!inherited || process->role->rank != inherited->rank))
		number_launch(processes, &process->role->rank->claim, program.spawner);
	role_unref(inherited);
	change_user(&process->row, exec);
	processes->has_lost_to_privileges |=
		is_foreign(processes, process) && (process->is_stored || !processes->owners);
	process->epoch = exec->time_ns;
	process->republish_ns = 0;
	put_row(processes, process);
	if (!dissolved)
		return;
	for (size_t i = 0; i < processes->current->len; i++)
		put_rows_of_dissolved(processes, processes->current->pdata[i]);
	for (GList *link = processes->departed.head; link; link = link->next)
		put_rows_of_dissolved(processes, link->data);
}

void process_exec(struct processes *processes, struct process *process, const struct exec *exec)
{
	const struct process *parent = look_up(processes, exec->parent_pid);

	/* Of a parent that is not followed, nobody knows whether it has ended. */
	take_program(processes, process, exec, parent ? parent->role : NULL, parent);
}

struct process *process_adopt(struct processes *processes, const struct exec *exec,
			      uint64_t start_ns, struct role *above)
{
	struct process *process = add_process(
		processes, process_followed(processes, exec->parent_pid), exec->pid, start_ns);

	process_begin_exec(process);
	role_unref(process->role);
	process->role = role_ref(above);
	take_program(processes, process, exec, above, false);
	return process;
}

void process_exit(struct processes *processes, struct process *process, uint64_t time_ns,
		  int status)
{
	process->row.end_ns = time_ns;
	if (status >= 0 && WIFSIGNALED(status))
		process->row.exit_signal = WTERMSIG(status);
	else if (status >= 0) /* without BPF it may be unknown */
		process->row.exit_code = WEXITSTATUS(status);
	mark_ended(process);
	put_row(processes, process);
}

void processes_forget_ended(struct processes *processes, uint64_t time_ns)
{
	for (size_t i = processes->current->len; i-- > 0;) {
		struct process *process = processes->current->pdata[i];

		if (!process->forget_ns || process->forget_ns > time_ns)
			continue;
		g_ptr_array_remove_index_fast(processes->current, i);
		if (look_up(processes, process->pid) == process)
			g_hash_table_remove(processes->by_pid, GINT_TO_POINTER(process->pid));
		release_memory(process);
		if (role_rank(process->role))
			g_queue_push_tail(&processes->departed, process);
		else
			process_free(process);
	}
	while (processes->departed.length > DEPARTED_MAX)
		process_free(g_queue_pop_head(&processes->departed));
}

void processes_restate(struct processes *processes)
{
	for (size_t i = 0; i < processes->current->len; i++) {
		struct process *process = processes->current->pdata[i];

		if (!process->forget_ns && process_has_code(process))
			put_row(processes, process);
	}
}

static gboolean is_swept(void *tid G_GNUC_UNUSED, void *thread, void *rows)
{
	return !row_cache_find(rows, TABLE_THREADS, ((const struct thread *)thread)->id);
}

static gboolean has_no_spawner(void *world G_GNUC_UNUSED, void *launch, void *processes)
{
	return !process_followed(processes, ((const struct launch *)launch)->spawner);
}

void processes_sweep(struct processes *processes, const struct row_cache *rows)
{
	for (size_t i = 0; i < processes->current->len; i++)
		g_hash_table_foreach_remove(
			((struct process *)processes->current->pdata[i])->threads, is_swept,
			(void *)rows);
	if (g_hash_table_size(processes->launches) > LAUNCHES_MAX)
		g_hash_table_foreach_remove(processes->launches, has_no_spawner, processes);
}

uint32_t process_thread(struct processes *processes, struct process *process, pid_t tid,
			const char *name)
{
	struct thread *thread = g_hash_table_lookup(process->threads, GINT_TO_POINTER(tid));

	if (!thread) {
		thread = g_new0(struct thread, 1);
		thread->id = ++processes->last_thread;
		g_hash_table_insert(process->threads, GINT_TO_POINTER(tid), thread);
	} else if (!name || !strncmp(name, thread->name, sizeof(thread->name) - 1)) {
		return thread->id;
	}
	if (name)
		g_strlcpy(thread->name, name, sizeof(thread->name));
	store_put_thread(processes->store, &(struct thread_row){ thread->id, process->id, tid,
								 name ? thread->name : NULL });
	return thread->id;
}
