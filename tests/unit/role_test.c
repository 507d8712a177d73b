/* Ranks from chains of execs. tests/e2e/test_ranks.py has each launcher's own variables. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "damaged_text.h"
#include "events.h"
#include "fuzz_rounds.h"
#include "process/role.h"

#define STEP "SLURM_JOB_ID=8 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_LOCALID=1 SLURM_PROCID=3"
#define PROXY "hydra_pmi_proxy --control-port login1:4711 --pgid "

static int set_up(void **state)
{
	*state = g_ptr_array_new_with_free_func((GDestroyNotify)role_unref);
	return 0;
}

static int tear_down(void **state)
{
	g_ptr_array_unref(*state);
	return 0;
}

/* Words are split at spaces. The role lasts until the test ends. */
static struct role *exec(void **state, const struct role *inherited, const char *variables,
			 const char *command)
{
	g_auto(GStrv) arguments = g_strsplit(command, " ", -1);
	g_auto(GStrv) environment = g_strsplit(variables, " ", -1);
	GPtrArray *roles = *state;
	struct program program = { arguments[0] ? arguments[0] : "", arguments, environment,
				   .pid = (pid_t)roles->len + 100, .spawner = (pid_t)roles->len };
	bool dissolved;
	struct role *role = role_after_exec(inherited, &program, &dissolved);

	g_ptr_array_add(roles, role);
	return role;
}

static void hydras_world_is_the_same_on_every_node(void **state)
{
	const char *proxies[] = { PROXY "0 --proxy-id 0", PROXY "0 --proxy-id 1", PROXY "1" };
	const char *worlds[G_N_ELEMENTS(proxies)];

	for (size_t i = 0; i < G_N_ELEMENTS(proxies); i++) {
		struct role *proxy = exec(state, NULL, "", proxies[i]);

		worlds[i] = role_rank(exec(state, proxy, "PMI_RANK=0 PMI_SIZE=2", "app"))->world;
	}
	assert_string_equal(worlds[0], worlds[1]);
	assert_string_not_equal(worlds[0], worlds[2]);
}

static void a_launcher_inside_a_rank_dissolves_it(void **state)
{
	struct role *script = exec(state, NULL, STEP, "run.sh");

	assert_int_equal(role_rank(script)->rank, 3);

	struct role *agent = exec(state, script, STEP, "torchrun");
	struct role *trainer = exec(state, agent, STEP " RANK=13 WORLD_SIZE=16", "python3");

	assert_null(role_rank(script));
	assert_null(role_rank(agent));
	assert_int_equal(role_rank(trainer)->rank, 13);
	assert_string_equal(trainer->job, "8");
}

static void a_wrapper_that_restates_the_rank_makes_no_new_one(void **state)
{
	struct role *script = exec(state, NULL, STEP, "run.sh");
	struct role *trainer = exec(state, script, STEP " RANK=3 WORLD_SIZE=4", "python3");

	assert_non_null(role_rank(script));
	assert_ptr_equal(role_rank(trainer), role_rank(script));
}

static void pmix_takes_what_it_lacks_from_slurm(void **state)
{
	const struct rank_claim *rank = role_rank(
		exec(state, NULL, STEP " PMIX_RANK=3 PMIX_NAMESPACE=slurm.pmix.8.0", "app"));

	assert_string_equal(rank->world, "slurm.pmix.8.0");
	assert_int_equal(rank->local_rank, 1);
	assert_int_equal(rank->size, 4);
}

static void the_allowed_variables_fit_the_kernels_map(void **state G_GNUC_UNUSED)
{
	g_autoptr(GPtrArray) names = launcher_variable_names();

	assert_in_range(names->len, LAUNCHER_COUNT, ALLOWED_VARIABLES_MAX);
	for (size_t i = 0; i < names->len; i++)
		assert_in_range(strlen(names->pdata[i]), 1, VARIABLE_NAME_BYTES - 2);
}

static void damaged_variables_give_a_sound_rank_or_none(void **state)
{
	const char *variables[] = { STEP, "RANK=13 WORLD_SIZE=16 MASTER_ADDR=a MASTER_PORT=1",
				    "PMI_RANK=2147483647 PMI_SIZE=9 PMI_JOBID=8.0" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	const struct role *role = NULL;

	for (long round = 0; round < fuzz_rounds(3000); round++) {
		g_autofree char *environment = damaged_text(random, variables[round % 3]);
		g_autofree char *command = damaged_text(random, PROXY "0");

		role = exec(state, round % 5 ? role : NULL, environment, command);

		const struct rank_claim *rank = role_rank(role);

		if (!rank)
			continue;
		assert_false(role->is_launcher);
		assert_in_range(rank->rank, 0, INT32_MAX);
		assert_true(*rank->world);
	}
}

#define role_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		role_test(hydras_world_is_the_same_on_every_node),
		role_test(a_launcher_inside_a_rank_dissolves_it),
		role_test(a_wrapper_that_restates_the_rank_makes_no_new_one),
		role_test(pmix_takes_what_it_lacks_from_slurm),
		role_test(the_allowed_variables_fit_the_kernels_map),
		role_test(damaged_variables_give_a_sound_rank_or_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
