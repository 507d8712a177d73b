/* opencl_devices.c - give each device a label that tells it from its identical neighbours. */
#include <stdio.h>
#include <stdlib.h>

#include "agent/lock.h"
#include "agent/opencl.h"

#define NAME_SIZE 256
#define PLATFORM_DEVICES_MAX 256

struct device {
	cl_device_id handle;
	unsigned number;
	char name[NAME_SIZE];
	char label[NAME_SIZE + 16];
	struct device *next;
};

static struct device *devices;

/* Its place on its platform. A sub-device has none, and comes after those that do. */
static unsigned platform_position(cl_device_id handle)
{
	cl_device_id all[PLATFORM_DEVICES_MAX];
	cl_platform_id platform;
	cl_uint count, position = 0;

	if (opencl_next.clGetDeviceInfo(handle, CL_DEVICE_PLATFORM, sizeof(platform), &platform,
					NULL) ||
	    opencl_next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, PLATFORM_DEVICES_MAX, all,
				       &count))
		return 0;
	while (position < count && position < PLATFORM_DEVICES_MAX && all[position] != handle)
		position++;
	return position;
}

static bool is_taken(const char *name, unsigned number)
{
	for (const struct device *device = devices; device; device = device->next)
		if (device->number == number && strcmp(device->name, name) == 0)
			return true;
	return false;
}

const char *opencl_device_label(cl_device_id handle)
{
	struct device seen = { .handle = handle, .number = platform_position(handle) };

	if (opencl_next.clGetDeviceInfo(handle, CL_DEVICE_NAME, NAME_SIZE - 1, seen.name, NULL))
		memcpy(seen.name, OPENCL_UNKNOWN, sizeof(OPENCL_UNKNOWN));

	HOLD_LOCK_OR_RETURN(OPENCL_UNKNOWN);
	for (const struct device *device = devices; device; device = device->next)
		if (device->handle == handle && strcmp(device->name, seen.name) == 0)
			return device->label;
	while (is_taken(seen.name, seen.number))
		seen.number++;
	snprintf(seen.label, sizeof(seen.label), "%s #%u", seen.name, seen.number);
	seen.next = devices;

	struct device *added = malloc(sizeof(*added));

	if (!added)
		return OPENCL_UNKNOWN;
	*added = seen;
	devices = added;
	return added->label;
}
