#include "process/place.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "process/description.h"
#include "store/paths.h"

#define ANCESTORS_MAX 64
#define DIGEST_LENGTH 16
#define NAME_LENGTH 8

static const struct {
	const char *launcher, *variable;
} local_sizes[] = {
	{ "torchrun", "LOCAL_WORLD_SIZE" },
	{ "openmpi", "OMPI_COMM_WORLD_LOCAL_SIZE" },
	{ "mvapich", "MV2_COMM_WORLD_LOCAL_SIZE" },
	{ "pals", "PALS_LOCAL_SIZE" },
	{ "pmi", "MPI_LOCALNRANKS" },
	{ "pmi", "PMI_LOCAL_SIZE" },
};

static struct role *read_role(pid_t pid)
{
	struct exec line[ANCESTORS_MAX];
	struct process_state state;
	struct role *role = NULL;
	size_t count = 0;

	for (; count < ANCESTORS_MAX && process_state_read(pid, &state); pid = state.parent)
		description_read(pid, &state, &line[count++]);
	while (count--) {
		struct role *above = role;

		role = exec_role(&line[count], above);
		role_unref(above);
		description_release(&line[count]);
	}
	return role;
}

static bool world_is_named(const struct role *role)
{
	for (size_t i = 0; i < LAUNCHER_COUNT; i++)
		if (!g_strcmp0(role->claims[i].world, role->rank->claim.world))
			return true;
	return false;
}

struct role *place_role_of_command(pid_t pid, const char *run)
{
	struct role *role = read_role(pid);

	if (role_rank(role) && !world_is_named(role)) {
		g_free(role->rank->claim.world);
		role->rank->claim.world = g_strdup(run);
	}
	return role;
}

static bool take_number(const char **text, uint64_t *number)
{
	char *end;

	if (!g_ascii_isdigit(**text))
		return false;
	*number = g_ascii_strtoull(*text, &end, 10);
	*text = end;
	return *number <= INT_MAX;
}

int place_parse_tasks(const char *text, uint64_t node)
{
	for (uint64_t tasks, nodes; take_number(&text, &tasks); text++, node -= nodes) {
		nodes = 1;
		if (g_str_has_prefix(text, "(x")) {
			text += strlen("(x");
			if (!take_number(&text, &nodes) || *text++ != ')')
				break;
		}
		if (node < nodes && (!*text || *text == ','))
			return (int)tasks;
		if (*text != ',')
			break;
	}
	return -1;
}

static int read_number(char **environment, const char *name)
{
	const char *text = g_environ_getenv(environment, name) ?: "";
	uint64_t number;

	return take_number(&text, &number) && !*text ? (int)number : -1;
}

/* If not, Slurm's variables tell of a step that started another launcher's daemons. */
static bool is_task_of_slurm(char **environment, const struct rank_claim *rank)
{
	return read_number(environment, "SLURM_PROCID") == rank->rank &&
	       read_number(environment, "SLURM_STEP_ID") >= 0 &&
	       (rank->size < 0 || read_number(environment, "SLURM_STEP_NUM_TASKS") == rank->size) &&
	       g_strv_contains((const char *[]){ "slurm", "pmi", "pmix", "pals", NULL },
			       rank->launcher) &&
	       !g_environ_getenv(environment, "MPI_LOCALNRANKS");
}

static int read_local_size(char **environment, const struct rank_claim *rank)
{
	int size = -1;

	if (is_task_of_slurm(environment, rank))
		size = place_parse_tasks(g_environ_getenv(environment, "SLURM_STEP_TASKS_PER_NODE")
						 ?: "",
					 MAX(read_number(environment, "SLURM_NODEID"), 0));
	for (size_t i = 0; i < G_N_ELEMENTS(local_sizes) && size < 1; i++)
		if (!strcmp(local_sizes[i].launcher, rank->launcher))
			size = read_number(environment, local_sizes[i].variable);
	return size;
}

static bool has_claim(char **environment)
{
	struct rank_claim claims[LAUNCHER_COUNT];
	bool has = false;

	launcher_read_claims(environment, NULL, claims);
	for (size_t i = 0; i < LAUNCHER_COUNT; i++) {
		has |= claims[i].launcher != NULL;
		g_free(claims[i].world);
	}
	return has;
}

/* The shell of srun --pty is a rank, but the others do not run what is typed into it. */
static bool was_typed(char **environment, const struct rank_claim *rank)
{
	return g_environ_getenv(environment, "SLURM_PTY_PORT") && isatty(STDIN_FILENO) &&
	       is_task_of_slurm(environment, rank);
}

static struct place *place_new(const struct role *role, char **environment)
{
	const struct rank_claim *rank = role_rank(role);
	bool is_slurm = is_task_of_slurm(environment, rank);
	int size = rank->size > 0 ? (int)rank->size : INT_MAX;
	int local_size = read_local_size(environment, rank);
	/* A job that is requeued keeps its id, and numbers its steps from 0 again. */
	g_autofree char *facts = g_strdup_printf(
		"%s\n%d\n%s\n%d", role->job ?: "", read_number(environment, "SLURM_RESTART_COUNT"),
		world_is_named(role) ? rank->world : rank->launcher, size);
	struct place *place = g_new(struct place, 1);

	*place = (struct place){
		.launch = g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts, -1),
		.world = g_strdup(rank->world),
		.nodes = g_strdup(is_slurm ? g_environ_getenv(environment, "SLURM_STEP_NODELIST")
					   : NULL),
		.size = size,
		.local_size = local_size > 0 ? local_size : size,
	};
	place->launch[DIGEST_LENGTH] = '\0';

	g_autofree char *job = role->job ? store_escape_name(role->job) : NULL;

	if (job && is_slurm)
		place->name =
			g_strdup_printf("%s.%d", job, read_number(environment, "SLURM_STEP_ID"));
	else
		place->name = job ? g_strdup(job) : g_strndup(place->launch, NAME_LENGTH);
	return place;
}

/* Not from /proc, which a program with file capabilities may not read of itself. */
static struct role *own_role(char **environment)
{
	struct role *above = read_role(getppid());
	struct role *role = exec_role(&(struct exec){ .pid = getpid(),
						      .parent_pid = getppid(),
						      .path = "rankflame",
						      .arguments = (char *[]){ NULL },
						      .environment = environment },
				      above);

	role_unref(above);
	return role;
}

struct place *place_find(char **environment)
{
	struct role *role = has_claim(environment) ? own_role(environment) : NULL;
	const struct rank_claim *rank = role ? role_rank(role) : NULL;
	struct place *place = rank && rank->size != 1 && !was_typed(environment, rank)
				      ? place_new(role, environment)
				      : NULL;

	role_unref(role);
	return place;
}

struct place *place_in_prolog(const char *job, char **environment)
{
	if (g_strcmp0(g_environ_getenv(environment, "SLURM_SCRIPT_CONTEXT"), "prolog_slurmd") != 0)
		return NULL;

	int nodes = read_number(environment, "SLURM_JOB_NUM_NODES");
	g_autofree char *facts = g_strdup_printf(
		"prolog\n%s\n%d", job, read_number(environment, "SLURM_JOB_RESTART_COUNT"));
	struct place *place = g_new(struct place, 1);

	*place = (struct place){
		.launch = g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts, -1),
		.name = store_escape_name(job),
		.nodes = g_strdup(g_environ_getenv(environment, "SLURM_NODELIST")),
		.size = nodes > 0 ? nodes : INT_MAX,
		.local_size = 1,
	};
	place->launch[DIGEST_LENGTH] = '\0';
	return place;
}

void place_free(struct place *place)
{
	if (!place)
		return;
	g_free(place->launch);
	g_free(place->name);
	g_free(place->world);
	g_free(place->nodes);
	g_free(place);
}
