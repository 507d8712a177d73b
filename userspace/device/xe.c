/* xe.c - Intel's GPUs under xe: memory from its query ioctl, the rest from sysfs. */
#include <xf86drm.h>

#include "device/gpu_driver.h"
#include "device/xe_query.h"

#define ANSWER_BYTES_MAX 65536
#define FIRST_GT "%s/tile0/gt0/"

static struct gpu_memory read_memory(int node)
{
	struct gpu_memory memory = { 0 };
	struct xe_query query = { .kind = XE_QUERY_MEMORY_REGIONS };
	g_autofree struct xe_regions *answer = NULL;

	if (node < 0 || drmIoctl(node, XE_IOCTL_QUERY, &query) || query.size < sizeof(*answer) ||
	    query.size > ANSWER_BYTES_MAX)
		return memory;

	size_t room = (query.size - sizeof(*answer)) / sizeof(*answer->regions);

	answer = g_malloc0(query.size);
	query.answer = (uintptr_t)answer;
	if (drmIoctl(node, XE_IOCTL_QUERY, &query) || answer->count > room)
		return memory;
	for (size_t i = 0; i < answer->count; i++)
		if (answer->regions[i].memory_class == XE_MEMORY_CLASS_VRAM)
			gpu_memory_add(&memory, answer->regions[i].total_bytes,
				       answer->regions[i].used_bytes);
	return memory;
}

static void identify(const struct gpu_access *access, struct gpu_identity *identity)
{
	identity->memory_bytes = read_memory(access->node).total ?: NOT_MEASURED;
}

static void read_sensors(const struct gpu_access *access, struct gpu_sensors *sensors)
{
	const struct gpu *gpu = access->gpu;

	/* A chip without an idle state has never been in it, which would read as a full load. */
	sensors->idle_ms =
		attribute_number(FIRST_GT "gtidle/idle_residency_ms", gpu->path) ?: NOT_MEASURED;
	/* The card's, or else the package's. */
	sensors->energy_uj = hwmon_number(gpu, "xe", "energy1_input");
	if (sensors->energy_uj == NOT_MEASURED)
		sensors->energy_uj = hwmon_number(gpu, "xe", "energy2_input");
	sensors->reading.clock_mhz = attribute_number(FIRST_GT "freq0/act_freq", gpu->path);
	/* Some kernels tell 0 to those without CAP_PERFMON. The driver itself always uses some. */
	sensors->reading.memory_bytes = read_memory(access->node).used ?: NOT_MEASURED;
}

const struct gpu_driver xe_driver = {
	.name = "xe",
	.has_render_node = true,
	.identify = identify,
	.read = read_sensors,
};
