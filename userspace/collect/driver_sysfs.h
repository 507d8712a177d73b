/* driver_sysfs.h - what sysfs says of GPU drivers. */
#pragma once

#include <stdbool.h>

enum driver {
	DRIVER_AMDGPU,
	DRIVER_XE,
	DRIVER_I915,
	DRIVER_SCHEDULER,
	DRIVER_COUNT,
};

extern const char *const driver_names[DRIVER_COUNT];

/* Whether a recording would follow it. If it tries in vain, it leaves a note that begins so. */
bool driver_is_in_use(enum driver driver);
#define DRIVER_UNSEEN_NOTE "GPU jobs that go through %s are unseen, because "
#define BUFFERS_UNSEEN_NOTE "GPU buffers of %s are unseen, because "

/*
 * A driver is in use if its module has finished loading and has a device or a user. The caller's
 * own references to each module do not count.
 */
void drivers_find(const unsigned int own_references[DRIVER_COUNT], bool is_in_use[DRIVER_COUNT]);

struct job_device {
	char *name; /* the kernel's, such as a PCI address; NULL if not known */
	/* Its driver submits its own jobs in users' calls, and has events to tell them apart. */
	bool marks_users_jobs;
	bool tells_of_buffers; /* its driver has an event for a new one */
};

/* The device behind a character device file. The caller frees its name. */
struct job_device job_device_find(unsigned int major, unsigned int minor);
