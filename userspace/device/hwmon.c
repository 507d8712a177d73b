/* hwmon.c - a GPU's sensors in sysfs. It may have several sets, numbered across the node. */
#include "device/gpu_driver.h"

int64_t hwmon_number(const struct gpu *gpu, const char *hwmon_name, const char *attribute)
{
	g_auto(GStrv) sets = attribute_names("hwmon", "%s/hwmon", gpu->path);

	for (char **set = sets; *set; set++) {
		g_autofree char *name = attribute_text("%s/hwmon/%s/name", gpu->path, *set);

		if (!g_strcmp0(name, hwmon_name))
			return attribute_number("%s/hwmon/%s/%s", gpu->path, *set, attribute);
	}
	return NOT_MEASURED;
}
