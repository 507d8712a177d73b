#include "process/launchers.h"

#include <string.h>

#define ALTERNATIVES 3
#define WORLD_PARTS 3

/* Slurm numbers its batch, extern and interactive steps above this. They have no ranks. */
#define LAST_SLURM_STEP 0xfffffff0

struct launcher {
	const char *name;
	/* Of alternatives, the first that is set counts. */
	const char *rank[ALTERNATIVES], *local_rank[ALTERNATIVES], *size[ALTERNATIVES];
	/* One of these must be a number too, for the rank to be believed. */
	const char *proof[ALTERNATIVES];
	/* An alternative's parts are joined with dots; only its first must be set. */
	const char *world[ALTERNATIVES][WORLD_PARTS];
	bool has_proxy;
};

/* Where one exec sets several launchers' variables, the first of them here wins. */
static const struct launcher launchers[] = {
	{ "torchrun",
	  { "RANK" },
	  { "LOCAL_RANK" },
	  { "WORLD_SIZE" },
	  .proof = { "WORLD_SIZE" },
	  .world = { { "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT" },
		     { "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT" } } },
	{ "openmpi",
	  { "OMPI_COMM_WORLD_RANK" },
	  { "OMPI_COMM_WORLD_LOCAL_RANK" },
	  { "OMPI_COMM_WORLD_SIZE" },
	  .world = { { "PMIX_NAMESPACE" }, { "OMPI_MCA_ess_base_jobid" } } },
	{ "mvapich",
	  { "MV2_COMM_WORLD_RANK" },
	  { "MV2_COMM_WORLD_LOCAL_RANK" },
	  { "MV2_COMM_WORLD_SIZE" },
	  .has_proxy = true },
	{ "pals",
	  { "PALS_RANKID", "ALPS_APP_PE" },
	  { "PALS_LOCAL_RANKID" },
	  { "PMI_SIZE" },
	  .world = { { "PALS_APID" }, { "ALPS_APP_ID" } } },
	{ "jsrun",
	  { "JSM_NAMESPACE_RANK" },
	  { "JSM_NAMESPACE_LOCAL_RANK" },
	  { "JSM_NAMESPACE_SIZE" },
	  .world = { { "PMIX_NAMESPACE" }, { "LSB_JOBID" } } },
	{ "pmi",
	  { "PMI_RANK", "PMI_ID" },
	  { "MPI_LOCALRANKID", "PMI_LOCAL_RANK" },
	  { "PMI_SIZE" },
	  .world = { { "I_MPI_HYDRA_UUID" }, { "PMI_JOBID" } },
	  .has_proxy = true },
	{ "pmix", { "PMIX_RANK" }, .world = { { "PMIX_NAMESPACE" } } },
	{ "flux",
	  { "FLUX_TASK_RANK" },
	  { "FLUX_TASK_LOCAL_ID" },
	  { "FLUX_JOB_SIZE" },
	  .world = { { "FLUX_JOB_ID" } } },
	{ "slurm",
	  { "SLURM_PROCID" },
	  { "SLURM_LOCALID" },
	  { "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS" },
	  .proof = { "SLURM_STEP_ID", "SLURM_STEPID" },
	  .world = { { "SLURM_JOB_ID", "SLURM_STEP_ID" }, { "SLURM_JOBID", "SLURM_STEPID" } } },
};

_Static_assert(G_N_ELEMENTS(launchers) == LAUNCHER_COUNT, "a claim for each launcher");

static const char *const job_variables[] = { "SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID",
					     "LSB_JOBID", "FLUX_JOB_ID" };

static const char *const gpu_variables[ALTERNATIVES] = { "SLURM_GPUS_ON_NODE" };

/* These start ranks and are none themselves, whatever variables they inherit. */
static const char *const programs[] = {
	"mpirun",    "mpirun.*",   "mpirun_rsh",  "mpiexec",	     "mpiexec.*",
	"mpispawn",  "orterun",	   "orted",	  "prterun",	     "prte",
	"prted",     "prun",	   "oshrun",	  "hydra_pmi_proxy", "hydra_bstrap_proxy",
	"pmi_proxy", "srun",	   "slurmstepd",  "palsd",	     "aprun",
	"jsrun",     "flux-shell", "flux-broker", "torchrun",
};

static void add_names(GPtrArray *all, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (names[i] && !g_ptr_array_find_with_equal_func(all, names[i], g_str_equal, NULL))
			g_ptr_array_add(all, (char *)names[i]);
}

GPtrArray *launcher_variable_names(void)
{
	GPtrArray *all = g_ptr_array_new();

	for (size_t i = 0; i < LAUNCHER_COUNT; i++) {
		const struct launcher *launcher = &launchers[i];

		add_names(all, launcher->rank, ALTERNATIVES);
		add_names(all, launcher->local_rank, ALTERNATIVES);
		add_names(all, launcher->size, ALTERNATIVES);
		add_names(all, launcher->proof, ALTERNATIVES);
		for (size_t j = 0; j < ALTERNATIVES; j++)
			add_names(all, launcher->world[j], WORLD_PARTS);
	}
	add_names(all, job_variables, G_N_ELEMENTS(job_variables));
	add_names(all, gpu_variables, ALTERNATIVES);
	return all;
}

char **launcher_job_variables(const char *job)
{
	char **variables = g_new0(char *, G_N_ELEMENTS(job_variables) + 1);

	for (size_t i = 0; i < G_N_ELEMENTS(job_variables); i++)
		variables[i] = g_strconcat(job_variables[i], "=", job, NULL);
	return variables;
}

/* torchrun's id is "none" unless the user gives one. */
static const char *read_text(char **environment, const char *name)
{
	const char *value = name ? g_environ_getenv(environment, name) : NULL;

	return value && *value && strcmp(value, "none") != 0 ? value : NULL;
}

static int64_t read_number(char **environment, const char *const names[ALTERNATIVES],
			   uint64_t largest)
{
	for (size_t i = 0; i < ALTERNATIVES; i++) {
		const char *text = read_text(environment, names[i]);
		guint64 value;

		if (text && g_ascii_string_to_unsigned(text, 10, 0, largest, &value, NULL))
			return value;
	}
	return -1;
}

static char *read_world(char **environment, const struct launcher *launcher)
{
	for (size_t i = 0; i < ALTERNATIVES; i++) {
		const char *part = read_text(environment, launcher->world[i][0]);

		if (!part)
			continue;

		GString *world = g_string_new(part);

		for (size_t j = 1; j < WORLD_PARTS; j++)
			if ((part = read_text(environment, launcher->world[i][j])))
				g_string_append_printf(world, ".%s", part);
		return g_string_free(world, false);
	}
	return NULL;
}

void launcher_read_claims(char **environment, const char *proxy_world,
			  struct rank_claim claims[LAUNCHER_COUNT])
{
	for (size_t i = 0; i < LAUNCHER_COUNT; i++) {
		const struct launcher *launcher = &launchers[i];
		int64_t rank = read_number(environment, launcher->rank, INT32_MAX);

		claims[i] = (struct rank_claim){ 0 };
		if (rank < 0 || (launcher->proof[0] &&
				 read_number(environment, launcher->proof, LAST_SLURM_STEP) < 0))
			continue;
		claims[i] = (struct rank_claim){
			.launcher = launcher->name,
			.rank = rank,
			.local_rank = read_number(environment, launcher->local_rank, INT32_MAX),
			.size = read_number(environment, launcher->size, INT32_MAX),
			.world = launcher->has_proxy && proxy_world
					 ? g_strdup(proxy_world)
					 : read_world(environment, launcher),
		};
	}
}

const char *launcher_read_job(char **environment)
{
	const char *job = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(job_variables) && !job; i++)
		job = read_text(environment, job_variables[i]);
	return job;
}

int64_t launcher_read_gpus(char **environment)
{
	return MAX(read_number(environment, gpu_variables, INT16_MAX), 0);
}

bool launcher_is_program(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
		if (g_pattern_match_simple(programs[i], name))
			return true;
	return false;
}

static const char *option_value(char **arguments, const char *option)
{
	for (; *arguments; arguments++)
		if (!strcmp(*arguments, option))
			return arguments[1];
	return NULL;
}

char *launcher_proxy_world(char **arguments)
{
	const char *address = option_value(arguments, "--control-port");
	const char *group = option_value(arguments, "--pgid"); /* MPI_Comm_spawn makes another */

	return address && *address ? g_strjoin(".", address, group, NULL) : NULL;
}
