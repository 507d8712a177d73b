#include "memory/ledger.h"

#include <glib.h>
#include <string.h>

struct flow {
	uint64_t bytes, count;
};

/* Since the last flush. */
struct flows {
	struct flow taken, given_back;
};

struct site {
	struct site_key key;
	uint64_t live_bytes;
	struct flows now, at_peak;
	uint64_t peak_number; /* if its pool has had a later peak, now is also at_peak */
	bool is_changed;
};

struct pool {
	uint64_t level, peak_level, peak_ns, peak_number;
};

struct ledger {
	struct store_writer *store;
	GHashTable *sites;
	GPtrArray *changed;
	struct pool pools[POOL_COUNT];
	uint64_t time_ns; /* of the last change; no two have the same */
};

static guint hash_key(const void *pointer)
{
	const struct site_key *key = pointer;

	return (key->stack * MEMORY_KIND_COUNT + key->kind) * 0x9e3779b1U + key->thread;
}

static gboolean is_same_key(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct site_key));
}

struct ledger *ledger_new(struct store_writer *store)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	ledger->store = store;
	ledger->sites = g_hash_table_new_full(hash_key, is_same_key, g_free, NULL);
	ledger->changed = g_ptr_array_new();
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	g_hash_table_unref(ledger->sites);
	g_ptr_array_unref(ledger->changed);
	g_free(ledger);
}

static struct pool *catch_up(struct ledger *ledger, struct site *site)
{
	struct pool *pool = &ledger->pools[pool_of(site->key.kind)];

	if (site->peak_number != pool->peak_number)
		site->at_peak = site->now;
	site->peak_number = pool->peak_number;
	return pool;
}

static struct pool *begin_change(struct ledger *ledger, struct site *site, uint64_t time_ns)
{
	if (!site->is_changed)
		g_ptr_array_add(ledger->changed, site);
	site->is_changed = true;
	ledger->time_ns = MAX(ledger->time_ns + 1, time_ns);
	return catch_up(ledger, site);
}

static void add_flow(struct flow *flow, uint64_t bytes)
{
	flow->bytes += bytes;
	flow->count++;
}

struct site *ledger_take(struct ledger *ledger, struct site_key key, uint64_t bytes,
			 uint64_t time_ns)
{
	struct site *site = g_hash_table_lookup(ledger->sites, &key);

	if (!site) {
		site = g_memdup2(&(struct site){ .key = key }, sizeof(*site));
		g_hash_table_add(ledger->sites, site);
	}

	struct pool *pool = begin_change(ledger, site, time_ns);

	add_flow(&site->now.taken, bytes);
	site->live_bytes += bytes;
	pool->level += bytes;
	if (pool->level > pool->peak_level)
		*pool = (struct pool){ pool->level, pool->level, ledger->time_ns,
				       pool->peak_number + 1 };
	return site;
}

void ledger_give_back(struct ledger *ledger, struct site *site, uint64_t bytes, uint64_t time_ns)
{
	begin_change(ledger, site, time_ns)->level -= bytes;
	add_flow(&site->now.given_back, bytes);
	site->live_bytes -= bytes;
}

void ledger_write_off(struct ledger *ledger, struct site *site, uint64_t bytes)
{
	struct pool *pool = &ledger->pools[pool_of(site->key.kind)];

	pool->peak_level = pool->level -= bytes;
	if (!(site->live_bytes -= bytes))
		g_hash_table_remove(ledger->sites, site);
}

static void put_flow(const struct ledger *ledger, const struct site *site, bool is_given_back,
		     uint64_t time_ns, struct flow from, struct flow to)
{
	struct record record = { .time_ns = time_ns,
				 .thread = site->key.thread,
				 .stack = site->key.stack,
				 .metric = METRIC_MEMORY + 2 * site->key.kind + is_given_back,
				 .count = MIN(to.count - from.count, UINT32_MAX),
				 .weight = to.bytes - from.bytes };

	if (record.count)
		store_put_record(ledger->store, site->key.process, &record);
}

static void put_flows(const struct ledger *ledger, const struct site *site, uint64_t time_ns,
		      struct flows from, struct flows to)
{
	put_flow(ledger, site, false, time_ns, from.taken, to.taken);
	put_flow(ledger, site, true, time_ns, from.given_back, to.given_back);
}

void ledger_flush(struct ledger *ledger)
{
	for (guint i = 0; i < ledger->changed->len; i++) {
		struct site *site = ledger->changed->pdata[i];
		const struct pool *pool = catch_up(ledger, site);

		put_flows(ledger, site, pool->peak_ns, (struct flows){ 0 }, site->at_peak);
		put_flows(ledger, site, ledger->time_ns, site->at_peak, site->now);
		site->now = site->at_peak = (struct flows){ 0 };
		site->is_changed = false;
		if (!site->live_bytes)
			g_hash_table_remove(ledger->sites, site);
	}
	g_ptr_array_set_size(ledger->changed, 0);
	for (int i = 0; i < POOL_COUNT; i++)
		ledger->pools[i].peak_level = ledger->pools[i].level;
}

void ledger_restate(struct ledger *ledger, uint64_t time_ns)
{
	GHashTableIter each;
	const struct site *site;

	g_hash_table_iter_init(&each, ledger->sites);
	while (g_hash_table_iter_next(&each, (void **)&site, NULL))
		store_put_record(ledger->store, site->key.process,
				 &(struct record){ .time_ns = time_ns,
						   .thread = site->key.thread,
						   .stack = site->key.stack,
						   .metric = METRIC_MEMORY_HELD + site->key.kind,
						   .weight = site->live_bytes });
}
