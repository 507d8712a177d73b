#include "daemon/feed.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/client.h"
#include "store/table_reader.h"

#define ASKING_PAUSE_NS (NS_PER_S / 2)
#define OWN_FREQUENCY_HZ 99

/* Returns whether any are left. */
static bool keep_scope(const struct scope *scope, struct snapshot *snapshot)
{
	if (scope->kind == SCOPE_ALL)
		return true;

	struct scope_search *search = scope_search_new(scope);
	g_autoptr(GArray) pids = scope_search_run(search, NULL);
	g_autoptr(GHashTable) members = g_hash_table_new(NULL, NULL);

	scope_search_free(search);
	for_each_row (const pid_t, pid, pids)
		g_hash_table_add(members, GINT_TO_POINTER(*pid));
	for (guint i = snapshot->processes->len; i-- > 0;)
		if (!g_hash_table_contains(members,
					   GINT_TO_POINTER(g_array_index(snapshot->processes,
									 struct live_process, i)
								   .pid)))
			g_array_remove_index_fast(snapshot->processes, i);
	return snapshot->processes->len;
}

static bool may_cover(struct snapshot *snapshot, const struct scope *scope)
{
	return !snapshot->cgroup || !g_strcmp0(snapshot->cgroup, scope->cgroup) ||
	       keep_scope(scope, snapshot);
}

static int start_own(struct feed *feed, struct error *err)
{
	struct config *config = feed->config;

	g_clear_pointer(&config->directory, g_free);
	config->frequency_hz = OWN_FREQUENCY_HZ;
	config->has_probes = feed->scope.kind != SCOPE_ALL;
	config->has_lines = false;
	config->window_ns = 60 * NS_PER_S;
	feed->due_ns = UINT64_MAX;
	return recorder_start(&feed->recorder, config, &feed->scope, 0, err);
}

int feed_open(struct feed *feed, const char *config_path, struct error *err)
{
	g_autoptr(owned_snapshot) first = NULL;
	struct error silence;

	feed->recorder = NO_RECORDER;
	if (!(feed->config = config_read(config_path, err)))
		return -EINVAL;

	int code = feed->scope.kind == SCOPE_ALL ? 0 : scope_check(&feed->scope, err);

	if (code)
		return code;
	/* A daemon on one cgroup may not see the scope, and root has another way. */
	if (!client_ask_live(feed->config->socket, &first, &silence) &&
	    (may_cover(first, &feed->scope) || geteuid()))
		return 0;
	if (feed->scope.kind == SCOPE_ALL && scope_check(&feed->scope, NULL))
		return fail(err, -EACCES,
			    "%s: run top with sudo, or ask an admin to run 'rankflame daemon'",
			    silence.text);
	return start_own(feed, err);
}

static void take(void *context, struct snapshot *snapshot)
{
	struct feed *feed = context;

	snapshot_free(feed->snapshot);
	feed->snapshot = snapshot;
}

int feed_update(struct feed *feed, struct error *err)
{
	struct snapshot *snapshot;

	if (feed->recorder.socket >= 0) {
		if (!recorder_listen(&feed->recorder, take, feed, err))
			return -EPIPE;
	} else {
		int code = client_ask_live(feed->config->socket, &snapshot, err);

		feed->due_ns = now_ns() + ASKING_PAUSE_NS;
		if (code)
			return code;
		if (snapshot->serial == feed->serial) {
			snapshot_free(snapshot);
			return 0;
		}
		keep_scope(&feed->scope, snapshot);
		take(feed, snapshot);
	}

	/* A collector's first says only that it has started. */
	if (!feed->snapshot || feed->snapshot->serial == feed->serial)
		return 0;
	feed->serial = feed->snapshot->serial;
	return feed->serial > 1;
}

void feed_close(struct feed *feed)
{
	recorder_stop(&feed->recorder);
	snapshot_free(feed->snapshot);
	config_free(feed->config);
}
