#include "collect/driver_sysfs.h"

#include <glib.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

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

bool module_is_in_use(const char *sysfs, const char *module, unsigned int own_references)
{
	g_autofree char *directory = g_build_filename(sysfs, "module", module, NULL);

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

static char *name_of_link_target(const char *directory, const char *link)
{
	g_autofree char *path = g_build_filename(directory, link, NULL);
	g_autofree char *target = g_file_read_link(path, NULL);
	g_autofree char *name = target ? g_path_get_basename(target) : NULL;

	return name ? text_printable(name) : NULL;
}

struct job_device job_device_find(const char *sysfs, unsigned int major, unsigned int minor)
{
	g_autofree char *node = g_strdup_printf("%s/dev/char/%u:%u", sysfs, major, minor);
	g_autofree char *driver = name_of_link_target(node, "device/driver");
	struct job_device device = { .name = name_of_link_target(node, "device") };

	/* The partitions of an AMD GPU are platform devices without a driver. */
	device.marks_users_jobs = !g_strcmp0(driver, "amdgpu") || !g_strcmp0(driver, "xe") ||
				  (device.name && g_str_has_prefix(device.name, "amdgpu_xcp"));
	return device;
}
