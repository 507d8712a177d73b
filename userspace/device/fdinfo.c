#include "device/fdinfo.h"

#include <string.h>

/* One damaged term spoils a sum, since the rest would pass for the whole. */
struct sum {
	bool has_terms;
	int64_t value;
};

/* Drivers give one or more of these for a region. The first that is there counts. */
static const char *const memory_keys[] = { "drm-resident-", "drm-memory-", "drm-total-" };

struct sums {
	struct sum engine_ns, engine_cycles, memory[G_N_ELEMENTS(memory_keys)];
	bool is_amdgpu;
};

static void add(struct sum *sum, int64_t term)
{
	sum->has_terms = true;
	sum->value = measured_sum(sum->value, term);
}

static int64_t total_of(struct sum sum)
{
	return sum.has_terms ? sum.value : NOT_MEASURED;
}

static int64_t parse_bytes(const char *text)
{
	const char *unit;
	int64_t number = measured_parse(text, &unit);

	if (!strcmp(unit, " KiB"))
		return measured_product(number, 1 << 10);
	if (!strcmp(unit, " MiB"))
		return measured_product(number, 1 << 20);
	return *unit ? NOT_MEASURED : number;
}

static int64_t parse_ns(const char *text)
{
	const char *unit;
	int64_t number = measured_parse(text, &unit);

	return strcmp(unit, " ns") != 0 ? NOT_MEASURED : number;
}

static void add_memory(struct sums *sums, const char *key, const char *value)
{
	for (size_t i = 0; i < G_N_ELEMENTS(memory_keys); i++) {
		if (!g_str_has_prefix(key, memory_keys[i]))
			continue;

		const char *region = key + strlen(memory_keys[i]);

		if (g_str_has_prefix(region, "vram") || g_str_has_prefix(region, "local"))
			add(&sums->memory[i], parse_bytes(value));
	}
}

static void take(struct drm_client *client, struct sums *sums, const char *key, const char *value)
{
	if (!strcmp(key, "drm-client-id"))
		client->id = measured_parse(value, NULL);
	else if (!strcmp(key, "drm-driver"))
		sums->is_amdgpu = !strcmp(value, "amdgpu");
	else if (!strcmp(key, "drm-pdev") && strlen(value) < sizeof(client->address))
		g_strlcpy(client->address, value, sizeof(client->address));
	else if (!strcmp(key, "pasid"))
		client->pasid = measured_parse(value, NULL);
	else if (g_str_has_prefix(key, "drm-engine-capacity-"))
		return;
	else if (g_str_has_prefix(key, "drm-engine-"))
		add(&sums->engine_ns, parse_ns(value));
	else if (g_str_has_prefix(key, "drm-cycles-"))
		add(&sums->engine_cycles, measured_parse(value, NULL));
	else if (g_str_has_prefix(key, "drm-total-cycles-"))
		client->clock_cycles = measured_parse(value, NULL);
	else
		add_memory(sums, key, value);
}

bool fdinfo_parse(const char *text, struct drm_client *client)
{
	struct drm_client found = { .id = NOT_MEASURED,
				    .pasid = NOT_MEASURED,
				    .clock_cycles = NOT_MEASURED };
	g_autofree char *copy = g_strdup(text);
	struct sums sums = { 0 };
	size_t kind = 0;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		const char *key = strsep(&line, ":");

		if (line)
			take(&found, &sums, key, g_strstrip(line));
	}
	if (found.id == NOT_MEASURED)
		return false;
	while (kind + 1 < G_N_ELEMENTS(memory_keys) && !sums.memory[kind].has_terms)
		kind++;
	found.memory_bytes = total_of(sums.memory[kind]);
	/* amdgpu leaves out the engines that were not used. */
	sums.engine_ns.has_terms |= sums.is_amdgpu && sums.memory[kind].has_terms;
	found.engine_ns = total_of(sums.engine_ns);
	found.engine_cycles = total_of(sums.engine_cycles);
	*client = found;
	return true;
}
