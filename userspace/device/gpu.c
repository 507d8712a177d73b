#include "device/gpu.h"

#include <string.h>

#define PCI_CLASS_DISPLAY 0x03
#define PCI_CLASS_ACCELERATOR 0x12
/* The console chip of older servers. */
#define PCI_MODEL_ATI_ES1000 0x515e

char *gpu_node_name(const struct gpu *gpu, const char *kind)
{
	g_auto(GStrv) names = attribute_names(kind, "%s/drm", gpu->path);

	return g_strdup(names[0]);
}

/* A BMC's chip is a display too, but of another vendor, and its driver makes no render node. */
static bool is_gpu(const struct gpu *gpu, int64_t class)
{
	if (gpu->vendor == PCI_VENDOR_AMD)
		return gpu->model != PCI_MODEL_ATI_ES1000;
	if (class != PCI_CLASS_DISPLAY)
		return false;

	g_autofree char *render_node = gpu_node_name(gpu, "renderD");

	return render_node || gpu->vendor == PCI_VENDOR_NVIDIA || gpu->vendor == PCI_VENDOR_INTEL;
}

static int compare_addresses(const void *a, const void *b)
{
	return strcmp(((const struct gpu *)a)->address, ((const struct gpu *)b)->address);
}

GArray *gpus_list(void)
{
	g_auto(GStrv) addresses = attribute_names("", PCI_DEVICES);
	GArray *gpus = g_array_new(false, false, sizeof(struct gpu));

	for (char **address = addresses; *address; address++) {
		int64_t class = attribute_number(PCI_DEVICES "/%s/class", *address) / 0x10000;
		struct gpu gpu = { 0 };

		if ((class != PCI_CLASS_DISPLAY && class != PCI_CLASS_ACCELERATOR) ||
		    g_strlcpy(gpu.address, *address, sizeof(gpu.address)) >= sizeof(gpu.address))
			continue;
		g_snprintf(gpu.path, sizeof(gpu.path), PCI_DEVICES "/%s", gpu.address);
		gpu.vendor = attribute_number("%s/vendor", gpu.path) & 0xffff;
		gpu.model = attribute_number("%s/device", gpu.path) & 0xffff;
		if (is_gpu(&gpu, class))
			g_array_append_val(gpus, gpu);
	}
	g_array_sort(gpus, compare_addresses);
	return gpus;
}

int gpus_find(const GArray *gpus, const char *address)
{
	for (size_t i = 0; address && i < gpus->len; i++)
		if (!strcmp(g_array_index(gpus, struct gpu, i).address, address))
			return (int)i;
	return NO_GPU;
}

struct gpu_identity gpu_bare_identity(const struct gpu *gpu)
{
	g_autofree char *driver = attribute_link_name("%s/driver", gpu->path);
	struct gpu_identity identity = { .memory_bytes = NOT_MEASURED };

	g_strlcpy(identity.driver, driver ? driver : "", sizeof(identity.driver));
	return identity;
}

bool gpu_is_asleep(const struct gpu *gpu)
{
	g_autofree char *status = attribute_text("%s/power/runtime_status", gpu->path);

	return status && g_str_has_prefix(status, "suspend");
}

int64_t gpu_suspend_delay_ms(const struct gpu *gpu)
{
	g_autofree char *control = attribute_text("%s/power/control", gpu->path);

	if (g_strcmp0(control, "auto") != 0)
		return NOT_MEASURED;
	return attribute_number("%s/power/autosuspend_delay_ms", gpu->path);
}
