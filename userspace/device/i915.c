/* i915.c - Intel's GPUs under i915: memory from its query ioctl, the rest from sysfs. */
#include <i915_drm.h>
#include <xf86drm.h>

#include "device/gpu_driver.h"

#define ANSWER_BYTES_MAX 65536

/* The length of the answer, or a negative one. A length of 0 only asks for that. */
static int query_regions(int node, void *answer, int length)
{
	struct drm_i915_query_item item = { .query_id = DRM_I915_QUERY_MEMORY_REGIONS,
					    .length = length,
					    .data_ptr = (uintptr_t)answer };
	struct drm_i915_query query = { .num_items = 1, .items_ptr = (uintptr_t)&item };

	return node < 0 || drmIoctl(node, DRM_IOCTL_I915_QUERY, &query) ? -1 : item.length;
}

static struct gpu_memory read_memory(int node)
{
	struct gpu_memory memory = { 0 };
	int length = query_regions(node, NULL, 0);
	g_autofree struct drm_i915_query_memory_regions *answer = NULL;

	if (length < (int)sizeof(*answer) || length > ANSWER_BYTES_MAX)
		return memory;
	answer = g_malloc0(length);
	if (query_regions(node, answer, length) != length ||
	    answer->num_regions > (length - sizeof(*answer)) / sizeof(*answer->regions))
		return memory;
	for (size_t i = 0; i < answer->num_regions; i++) {
		const struct drm_i915_memory_region_info *region = &answer->regions[i];

		if (region->region.memory_class == I915_MEMORY_CLASS_DEVICE)
			gpu_memory_add(&memory, region->probed_size,
				       region->probed_size -
					       MIN(region->unallocated_size, region->probed_size));
	}
	return memory;
}

static void identify(const struct gpu_access *access, struct gpu_identity *identity)
{
	identity->memory_bytes = read_memory(access->node).total ?: NOT_MEASURED;
}

/* Where the idle state is off, its time stays 0, which would read as a full load. */
static int64_t read_idle_ms(const char *card)
{
	if (attribute_number("%s/power/rc6_enable", card) <= 0)
		return NOT_MEASURED;
	return attribute_number("%s/power/rc6_residency_ms", card) ?: NOT_MEASURED;
}

static void read_sensors(const struct gpu_access *access, struct gpu_sensors *sensors)
{
	g_autofree char *name = gpu_node_name(access->gpu, "card");
	g_autofree char *card = g_strdup_printf("%s/drm/%s", access->gpu->path, name ? name : "");

	sensors->idle_ms = read_idle_ms(card);
	sensors->energy_uj = hwmon_number(access->gpu, "i915", "energy1_input");
	sensors->reading.clock_mhz = attribute_number("%s/gt_act_freq_mhz", card);
	/* Without CAP_PERFMON all memory seems free, which it never is. */
	sensors->reading.memory_bytes = read_memory(access->node).used ?: NOT_MEASURED;
}

const struct gpu_driver i915_driver = {
	.name = "i915",
	.has_render_node = true,
	.identify = identify,
	.read = read_sensors,
};
