#include "device/nvml.h"

#include <errno.h>

#include "base/library.h"
#include "device/gpu.h"

#define NAME_OF(name, ...) #name,

struct nvml_functions nvml;

static struct error load_error;

static void *load(void *unused G_GNUC_UNUSED)
{
	static const char *const names[] = { NVML_FUNCTIONS(NAME_OF) "nvmlErrorString", NULL };

	return GINT_TO_POINTER(library_load("libnvidia-ml.so.1",
					    "the NVML of the driver, 510 or later", names, &nvml,
					    &load_error));
}

/* NVML counts its users. While it has one it stays ready, and keeps the GPUs' nodes open. */
static void *stay_started(void *unused G_GNUC_UNUSED)
{
	return GINT_TO_POINTER(nvml.nvmlInit_v2());
}

void *nvml_device_open(const struct gpu *gpu, struct error *err)
{
	static GOnce loading = G_ONCE_INIT, staying = G_ONCE_INIT;
	void *device = NULL;
	int result;

	if (g_once(&loading, load, NULL)) {
		fail(err, -ENOENT, "%s", load_error.text);
		return NULL;
	}
	if ((result = nvml.nvmlInit_v2())) {
		fail(err, -EIO, "NVML does not start (%s): see whether nvidia-smi works",
		     nvml.nvmlErrorString(result));
		return NULL;
	}
	if ((result = nvml.nvmlDeviceGetHandleByPciBusId_v2(gpu->address, &device)) || !device) {
		fail(err, -EIO,
		     "NVML cannot reach it (%s): ask the batch system or the container for this "
		     "GPU",
		     nvml.nvmlErrorString(result));
		nvml.nvmlShutdown();
		return NULL;
	}
	if (gpu_suspend_delay_ms(gpu) == NOT_MEASURED)
		g_once(&staying, stay_started, NULL);
	return device;
}

void nvml_device_close(void **device)
{
	if (g_steal_pointer(device))
		nvml.nvmlShutdown();
}
