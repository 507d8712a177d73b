/* amdgpu.c - AMD's GPUs through libdrm_amdgpu, and through sysfs for what that will not give. */
#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <string.h>

#include "device/gpu_driver.h"

/* What newer libraries call a model that is not in their list. */
#define UNLISTED_NAME "AMD Radeon Graphics"

static int open_library(struct gpu_access *access)
{
	amdgpu_device_handle device;
	uint32_t major, minor;
	int code = amdgpu_device_initialize(access->node, &major, &minor, &device);

	access->library = code ? NULL : device;
	return code;
}

static void close_library(struct gpu_access *access)
{
	amdgpu_device_deinitialize(access->library);
}

static void identify(const struct gpu_access *access, struct gpu_identity *identity)
{
	const char *name = access->library ? amdgpu_get_marketing_name(access->library) : NULL;
	g_autofree char *board = attribute_text("%s/product_name", access->gpu->path);
	struct drm_amdgpu_memory_info memory = { 0 };

	if (!name || !strcmp(name, UNLISTED_NAME))
		name = board;
	g_strlcpy(identity->name, name ? name : "", sizeof(identity->name));
	if (access->library &&
	    !amdgpu_query_info(access->library, AMDGPU_INFO_MEMORY, sizeof(memory), &memory))
		identity->memory_bytes = (int64_t)memory.vram.total_heap_size;
	else
		identity->memory_bytes =
			attribute_number("%s/mem_info_vram_total", access->gpu->path);
}

static int64_t query_sensor(const struct gpu_access *access, unsigned int sensor)
{
	uint32_t value;

	if (!access->library ||
	    amdgpu_query_sensor_info(access->library, sensor, sizeof(value), &value))
		return NOT_MEASURED;
	return value;
}

static int64_t read_memory(const struct gpu_access *access)
{
	uint64_t bytes;

	if (access->library &&
	    !amdgpu_query_info(access->library, AMDGPU_INFO_VRAM_USAGE, sizeof(bytes), &bytes))
		return (int64_t)bytes;
	return attribute_number("%s/mem_info_vram_used", access->gpu->path);
}

/* A chip has an average or a momentary power, and sysfs gives either in microwatts. */
static int64_t read_power_mw(const struct gpu_access *access)
{
	int64_t watts = query_sensor(access, AMDGPU_INFO_SENSOR_GPU_AVG_POWER);

	if (watts != NOT_MEASURED)
		return watts * 1000;

	int64_t microwatts = hwmon_number(access->gpu, "amdgpu", "power1_average");

	if (microwatts == NOT_MEASURED)
		microwatts = hwmon_number(access->gpu, "amdgpu", "power1_input");
	return measured_quotient(microwatts, 1000);
}

static void read_sensors(const struct gpu_access *access, struct gpu_sensors *sensors)
{
	struct gpu_reading *reading = &sensors->reading;

	reading->load_pct = query_sensor(access, AMDGPU_INFO_SENSOR_GPU_LOAD);
	if (reading->load_pct == NOT_MEASURED)
		reading->load_pct = attribute_number("%s/gpu_busy_percent", access->gpu->path);
	reading->clock_mhz = query_sensor(access, AMDGPU_INFO_SENSOR_GFX_SCLK);
	if (reading->clock_mhz == NOT_MEASURED)
		reading->clock_mhz = measured_quotient(
			hwmon_number(access->gpu, "amdgpu", "freq1_input"), 1000 * 1000);
	reading->memory_bytes = read_memory(access);
	reading->power_mw = read_power_mw(access);
}

const struct gpu_driver amdgpu_driver = {
	.name = "amdgpu",
	.has_render_node = true,
	.reads_without_node = true,
	.open = open_library,
	.close = close_library,
	.identify = identify,
	.read = read_sensors,
};
