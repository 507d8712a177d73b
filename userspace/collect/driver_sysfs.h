/* driver_sysfs.h - what sysfs says of GPU drivers. sysfs is "/sys", other than in tests. */
#pragma once

#include <stdbool.h>

/*
 * Whether a module has finished loading and has a device or a user. own_references are those that
 * the caller holds, which do not count. A driver that is built into the kernel needs a device too.
 */
bool module_is_in_use(const char *sysfs, const char *module, unsigned int own_references);

struct job_device {
	char *name; /* the kernel's, such as a PCI address; NULL if not known */
	/* Its driver submits jobs of its own in users' calls, and has events that tell them apart.
	 */
	bool marks_users_jobs;
};

/* The device behind a character device file. The caller frees its name. */
struct job_device job_device_find(const char *sysfs, unsigned int major, unsigned int minor);
