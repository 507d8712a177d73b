/* nvidia.c - NVIDIA's GPUs, of which DRM tells nothing: a name from /proc, the rest from NVML. */
#include "device/nvidia.h"

#include "base/cleanup.h"
#include "device/gpu_driver.h"
#include "device/nvml.h"

static char *information(const struct gpu *gpu, const char *key)
{
	if (gpu->vendor != PCI_VENDOR_NVIDIA || gpu_is_asleep(gpu))
		return NULL;

	g_autofree char *text =
		attribute_text("/proc/driver/nvidia/gpus/%s/information", gpu->address);

	return value_of_key(text, key);
}

int nvidia_find_gpu(const GArray *gpus, unsigned int minor)
{
	for (size_t i = 0; i < gpus->len; i++) {
		g_autofree char *text =
			information(&g_array_index(gpus, struct gpu, i), "Device Minor:");

		if (measured_parse(text, NULL) == minor)
			return (int)i;
	}
	return NO_GPU;
}

static void identify(const struct gpu_access *access, struct gpu_identity *identity)
{
	if (gpu_is_asleep(access->gpu))
		return;

	g_autofree char *model = information(access->gpu, "Model:");
	struct error err;
	cleanup(nvml_device_close) void *device = nvml_device_open(access->gpu, &err);
	struct nvml_memory memory;

	if (model && g_strcmp0(model, "Unknown") != 0)
		g_strlcpy(identity->name, model, sizeof(identity->name));
	if (!device) {
		g_strlcpy(identity->problem, err.text, sizeof(identity->problem));
		return;
	}
	if (!*identity->name)
		nvml.nvmlDeviceGetName(device, identity->name, sizeof(identity->name) - 1);
	if (!nvml.nvmlDeviceGetMemoryInfo(device, &memory))
		identity->memory_bytes = (int64_t)memory.total;
}

/* Each may fail alone: a GPU that is split into instances has no load. */
static void read_sensors(const struct gpu_access *access, struct gpu_sensors *sensors)
{
	cleanup(nvml_device_close) void *device = nvml_device_open(access->gpu, NULL);
	struct nvml_memory memory;
	struct nvml_load load;
	uint32_t value;

	if (!device)
		return;
	if (!nvml.nvmlDeviceGetUtilizationRates(device, &load))
		sensors->reading.load_pct = load.kernels_pct;
	if (!nvml.nvmlDeviceGetMemoryInfo(device, &memory))
		sensors->reading.memory_bytes = (int64_t)memory.used;
	if (!nvml.nvmlDeviceGetClockInfo(device, NVML_MULTIPROCESSOR_CLOCK, &value))
		sensors->reading.clock_mhz = value;
	if (!nvml.nvmlDeviceGetPowerUsage(device, &value))
		sensors->reading.power_mw = value;
}

const struct gpu_driver nvidia_driver = { .name = "nvidia",
					  .identify = identify,
					  .read = read_sensors };
