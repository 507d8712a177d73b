#include "daemon/order.h"

#include <errno.h>
#include <string.h>

#include "analyze/rank_list.h"
#include "store/paths.h"

#define COMMAND_BYTES_MAX 16384
#define NODES_BYTES_MAX 65536
#define NAME_BYTES_MAX 80
#define WORLD_BYTES_MAX 1024
#define PIDS_MAX 4096
#define HEAP_INTERVAL_MAX (1 << 30)
#define DURATION_MAX_NS (INT64_MAX / 2)
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-"

static void put_text(json_object *message, const char *key, const char *text)
{
	if (text)
		json_object_object_add(message, key, json_object_new_string(text));
}

static void put_number(json_object *message, const char *key, int64_t number)
{
	json_object_object_add(message, key, json_object_new_int64(number));
}

static void put_scope(json_object *message, const struct scope *scope)
{
	json_object *pids = json_object_new_array();

	for (guint i = 0; scope->pids && i < scope->pids->len; i++)
		json_object_array_add(pids,
				      json_object_new_int(g_array_index(scope->pids, pid_t, i)));
	json_object_object_add(message, "pids", pids);
	put_text(message, "job", scope->job);
	put_number(message, "self", scope->self);
	put_number(message, "waits", scope->waits);
	put_number(message, "own", scope->is_own);
}

json_object *order_format(const struct collector_options *options, mode_t mask)
{
	json_object *message = wire_text("run", options->run);
	g_autofree char *command = g_strndup(options->command, COMMAND_BYTES_MAX);
	g_autofree char *ranks =
		options->ranks ? rank_list_format(options->ranks, options->ranks->len) : NULL;

	put_text(message, "command", command);
	put_text(message, "agent", options->agent_address);
	put_text(message, "nodes", options->nodes);
	put_text(message, "world", options->place ? options->place->world : NULL);
	put_text(message, "ranks", ranks);
	put_number(message, "frequency_hz", options->frequency_hz);
	put_number(message, "duration_ns", (int64_t)options->duration_ns);
	put_number(message, "heap_interval", (int64_t)options->heap_interval);
	put_number(message, "memory", options->has_memory);
	put_number(message, "umask", mask);
	put_number(message, "uid", options->user->uid);
	put_scope(message, options->scope);
	return message;
}

struct reading {
	json_object *message;
	const char *bad_key;
};

static const char *get_text(struct reading *reading, const char *key, size_t bytes_max)
{
	const char *text = wire_get_text(reading->message, key);

	if (text ? strlen(text) > bytes_max : json_object_object_get(reading->message, key) != NULL)
		reading->bad_key = key;
	return text;
}

/* One that can go into the name of a file or a socket as it is. */
static const char *get_name(struct reading *reading, const char *key)
{
	const char *name = get_text(reading, key, NAME_BYTES_MAX);

	if (name && name[strspn(name, NAME_CHARACTERS)])
		reading->bad_key = key;
	return name;
}

static bool is_between(json_object *value, int64_t least, int64_t most)
{
	return json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= least &&
	       json_object_get_int64(value) <= most;
}

static int64_t get_number(struct reading *reading, const char *key, int64_t least, int64_t most)
{
	json_object *value = json_object_object_get(reading->message, key);

	if (is_between(value, least, most))
		return json_object_get_int64(value);
	reading->bad_key = key;
	return least;
}

static void get_scope(struct reading *reading, struct scope *scope)
{
	json_object *pids = json_object_object_get(reading->message, "pids");

	scope->self = (pid_t)get_number(reading, "self", 0, INT32_MAX);
	scope->job = get_text(reading, "job", NAME_BYTES_MAX);
	scope->waits = scope->job && get_number(reading, "waits", 0, 1);
	scope->is_own = get_number(reading, "own", 0, 1);
	if (!json_object_is_type(pids, json_type_array) ||
	    json_object_array_length(pids) > (scope->job ? 0 : PIDS_MAX)) {
		reading->bad_key = "pids";
		return;
	}
	for (size_t i = 0; i < json_object_array_length(pids); i++) {
		json_object *pid = json_object_array_get_idx(pids, i);

		if (is_between(pid, 1, INT32_MAX))
			g_array_append_vals(scope->pids, &(pid_t){ json_object_get_int(pid) }, 1);
		else
			reading->bad_key = "pids";
	}
	scope->kind = scope->job ? SCOPE_JOB : scope->pids->len ? SCOPE_PIDS : SCOPE_COMMAND;
}

static void get_options(struct reading *reading, struct collector_options *options)
{
	options->run = get_name(reading, "run");
	options->agent_address = get_name(reading, "agent");
	options->command = get_text(reading, "command", COMMAND_BYTES_MAX) ?: "";
	options->nodes = get_text(reading, "nodes", NODES_BYTES_MAX);
	options->frequency_hz = get_number(reading, "frequency_hz", 1, INT32_MAX);
	options->duration_ns = get_number(reading, "duration_ns", 0, DURATION_MAX_NS);
	options->heap_interval = get_number(reading, "heap_interval", 0, HEAP_INTERVAL_MAX);
	options->has_memory = get_number(reading, "memory", options->heap_interval > 0, 1);
	if (!options->run || !*options->run || store_is_history(options->run))
		reading->bad_key = "run";
	/* Whoever connects there would find root listening. */
	if (options->agent_address &&
	    !(g_str_has_prefix(options->agent_address, AGENT_ADDRESS_PREFIX) &&
	      g_uuid_string_is_valid(options->agent_address + strlen(AGENT_ADDRESS_PREFIX))))
		reading->bad_key = "agent";
}

int order_parse(json_object *message, struct order *order, struct error *err)
{
	struct reading reading = { message, NULL };
	const char *ranks = get_text(&reading, "ranks", ORDER_BYTES_MAX);

	*order = (struct order){ .options = { .way = WAY_DAEMON, .scope = &order->scope },
				 .scope.pids = g_array_new(false, false, sizeof(pid_t)) };
	order->mask = get_number(&reading, "umask", 0, 0777);
	order->uid = get_number(&reading, "uid", 0, UINT32_MAX - 1);
	order->place.world = (char *)get_text(&reading, "world", WORLD_BYTES_MAX);
	order->options.place = order->place.world ? &order->place : NULL;
	get_options(&reading, &order->options);
	get_scope(&reading, &order->scope);
	if (ranks && rank_list_parse(ranks, &order->ranks, NULL))
		reading.bad_key = "ranks";
	order->options.ranks = order->ranks;
	if (reading.bad_key)
		return fail(
			err, -EINVAL,
			"the daemon cannot use the order's \"%s\": use the rankflame that it runs",
			reading.bad_key);
	if (order->options.frequency_hz > ORDER_FREQUENCY_MAX_HZ)
		return fail(err, -ERANGE, "the daemon samples at up to %d Hz: lower -F",
			    ORDER_FREQUENCY_MAX_HZ);
	return 0;
}

void order_release(struct order *order)
{
	g_clear_pointer(&order->scope.pids, g_array_unref);
	g_clear_pointer(&order->ranks, g_array_unref);
}
