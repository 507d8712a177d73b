#include "collect/driver_sysfs.h"

#include <glib.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

/* Each is also the system of its events and, but for the scheduler's, its module. */
const char *const driver_names[DRIVER_COUNT] = { "amdgpu", "xe", "i915", "gpu_scheduler" };

static char *read_file(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : NULL;
}

static bool has_match(const char *directory, const char *pattern)
{
	g_autofree char *whole = g_build_filename(directory, pattern, NULL);
	glob_t found;
	int code = glob(whole, GLOB_NOSORT, NULL, &found);

	globfree(&found);
	return code == 0;
}

/* A driver that is built into the kernel needs a device too. */
static bool module_is_in_use(const char *module, unsigned int own_references)
{
	g_autofree char *directory = g_build_filename("/sys/module", module, NULL);

	if (access(directory, F_OK))
		return false;

	g_autofree char *state = read_file(directory, "initstate");
	g_autofree char *references = read_file(directory, "refcnt");

	/* A module whose start fails is freed, whoever holds it. */
	if (state && strcmp(state, "live") != 0)
		return false;
	if (references && g_ascii_strtoll(references, NULL, 10) > own_references)
		return true;
	return has_match(directory, "holders/*") || has_match(directory, "drivers/pci:*/*:*:*.*");
}

void drivers_find(const unsigned int own_references[DRIVER_COUNT], bool is_in_use[DRIVER_COUNT])
{
	for (enum driver driver = 0; driver < DRIVER_SCHEDULER; driver++)
		is_in_use[driver] = module_is_in_use(driver_names[driver], own_references[driver]);

	/* A scheduler is used by other modules alone. AMD's own packages bring amd_sched. */
	is_in_use[DRIVER_SCHEDULER] = is_in_use[DRIVER_AMDGPU] || is_in_use[DRIVER_XE] ||
				      module_is_in_use("gpu_sched", UINT_MAX) ||
				      module_is_in_use("amd_sched", UINT_MAX);
}

bool driver_is_in_use(enum driver driver)
{
	bool is_in_use[DRIVER_COUNT];

	drivers_find((const unsigned int[DRIVER_COUNT]){ 0 }, is_in_use);
	return is_in_use[driver];
}

static char *name_of_link_target(const char *directory, const char *link)
{
	g_autofree char *path = g_build_filename(directory, link, NULL);
	g_autofree char *target = g_file_read_link(path, NULL);
	g_autofree char *name = target ? g_path_get_basename(target) : NULL;

	return name ? text_printable(name) : NULL;
}

struct job_device job_device_find(unsigned int major, unsigned int minor)
{
	g_autofree char *node = g_strdup_printf("/sys/dev/char/%u:%u", major, minor);
	g_autofree char *driver = name_of_link_target(node, "device/driver");
	struct job_device device = { .name = name_of_link_target(node, "device") };

	/* The partitions of an AMD GPU are platform devices without a driver. */
	bool is_amdgpu = !g_strcmp0(driver, "amdgpu") ||
			 (device.name && g_str_has_prefix(device.name, "amdgpu_xcp"));

	device.marks_users_jobs = is_amdgpu || !g_strcmp0(driver, "xe");
	device.tells_of_buffers = is_amdgpu || !g_strcmp0(driver, "i915");
	return device;
}
