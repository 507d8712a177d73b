/* nvidia.c - the little that NVIDIA's driver tells without its own library. */
#include "device/nvidia.h"

#include "device/gpu_driver.h"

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
	g_autofree char *model = information(access->gpu, "Model:");

	if (model && g_strcmp0(model, "Unknown") != 0)
		g_strlcpy(identity->name, model, sizeof(identity->name));
}

const struct gpu_driver nvidia_driver = {
	.name = "nvidia",
	.limitation = "NVIDIA's driver gives no load, memory, clock or power through DRM: "
		      "read them with nvidia-smi",
	.identify = identify,
};
