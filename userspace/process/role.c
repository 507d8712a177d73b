#include "process/role.h"

#include <string.h>

static void clear_rank(void *rank)
{
	g_free(((struct rank *)rank)->claim.world);
}

static struct rank *rank_ref(struct rank *rank)
{
	return rank ? g_rc_box_acquire(rank) : NULL;
}

static void rank_unref(struct rank *rank)
{
	if (rank)
		g_rc_box_release_full(rank, clear_rank);
}

static void clear_role(void *data)
{
	struct role *role = data;

	rank_unref(role->rank);
	rank_unref(role->enclosing);
	g_free(role->job);
	g_free(role->proxy_world);
	for (size_t i = 0; i < LAUNCHER_COUNT; i++)
		g_free(role->claims[i].world);
}

struct role *role_ref(struct role *role)
{
	return role ? g_rc_box_acquire(role) : NULL;
}

void role_unref(struct role *role)
{
	if (role)
		g_rc_box_release_full(role, clear_role);
}

const struct rank_claim *role_rank(const struct role *role)
{
	return role && role->rank && !role->rank->is_dissolved ? &role->rank->claim : NULL;
}

/* A wrapper that drops some of the variables has not changed them. */
static bool is_news(const struct rank_claim *claim, const struct rank_claim *before)
{
	return claim->launcher &&
	       (!before->launcher || claim->rank != before->rank ||
		(claim->world && before->world && strcmp(claim->world, before->world) != 0));
}

/* Brings role's claims up to date. Returns the winning one of those that are news, borrowed. */
static struct rank_claim read_news(struct role *role, const struct role *inherited,
				   char **environment)
{
	struct rank_claim news = { 0 };

	launcher_read_claims(environment, role->proxy_world, role->claims);
	for (size_t i = 0; i < LAUNCHER_COUNT; i++) {
		struct rank_claim *claim = &role->claims[i];

		if (!is_news(claim, &inherited->claims[i])) {
			g_free(claim->world);
			*claim = inherited->claims[i];
			claim->world = g_strdup(claim->world);
		} else if (!news.launcher) {
			news = *claim;
		} else if (claim->rank == news.rank) {
			/* One launcher can speak several languages, as srun --mpi=pmix does. */
			news.world = news.world ? news.world : claim->world;
			news.local_rank =
				news.local_rank >= 0 ? news.local_rank : claim->local_rank;
			news.size = news.size >= 0 ? news.size : claim->size;
		}
	}
	return news;
}

/* As when a wrapper exports RANK=$SLURM_PROCID for PyTorch, or WORLD_SIZE=1 to run it alone. */
static bool stays_in_rank(const struct rank_claim *news, const struct rank_claim *rank)
{
	return rank && news->launcher != rank->launcher &&
	       (news->size == 1 || (news->rank == rank->rank && news->size == rank->size));
}

static struct rank *rank_new(struct rank_claim claim, pid_t spawner)
{
	struct rank *rank = g_rc_box_new0(struct rank);

	rank->claim = claim;
	rank->claim.world = claim.world ? g_strdup(claim.world)
					: g_strdup_printf("%s:%d", g_get_host_name(), spawner);
	return rank;
}

struct role *role_after_exec(const struct role *inherited, const struct program *program,
			     bool *dissolved)
{
	static const struct role none;
	struct role *role = g_rc_box_new0(struct role);
	const char *job = launcher_read_job(program->environment);

	inherited = inherited ? inherited : &none;
	role->origin = program->pid;
	role->is_launcher = launcher_is_program(program->name);
	role->job = g_strdup(job ? job : inherited->job);
	role->gpus = launcher_read_gpus(program->environment) ?: inherited->gpus;
	role->proxy_world = g_strdup(inherited->proxy_world);

	struct rank_claim news = read_news(role, inherited, program->environment);
	struct rank *outer = inherited->rank ? inherited->rank : inherited->enclosing;

	*dissolved = false;
	if (role->is_launcher) {
		g_free(role->proxy_world);
		role->proxy_world = launcher_proxy_world(program->arguments);
		role->enclosing = rank_ref(outer);
	} else if (!news.launcher || stays_in_rank(&news, role_rank(inherited))) {
		role->rank = rank_ref(inherited->rank);
		role->enclosing = rank_ref(inherited->enclosing);
	} else {
		role->rank = rank_new(news, program->spawner);
		if (outer && !outer->is_dissolved && outer->claim.launcher != news.launcher)
			*dissolved = outer->is_dissolved = true;
	}
	return role;
}
