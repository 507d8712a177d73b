/* opencl_devices.c - give each device a label that tells it from its identical neighbours. */
#include <stdio.h>
#include <stdlib.h>

#include "agent/lock.h"
#include "agent/opencl.h"

#define NAME_SIZE 256
#define PLATFORM_DEVICES_MAX 256
/* Of cl_khr_pci_bus_info, which older headers lack. */
#define PCI_BUS_INFO 0x410F

struct device {
	cl_device_id handle;
	unsigned number;
	char name[NAME_SIZE];
	char label[NAME_SIZE + 16];
	char address[40];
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

static void read_address(struct device *device)
{
	struct {
		cl_uint domain, bus, device, function;
	} pci;
	size_t size = 0;

	if (!opencl_next.clGetDeviceInfo(device->handle, PCI_BUS_INFO, sizeof(pci), &pci, &size) &&
	    size == sizeof(pci))
		snprintf(device->address, sizeof(device->address), "%04x:%02x:%02x.%x", pci.domain,
			 pci.bus, pci.device, pci.function);
}

static struct opencl_device describe(const struct device *device)
{
	return (struct opencl_device){ device->label, *device->address ? device->address : NULL };
}

struct opencl_device opencl_device_describe(cl_device_id handle)
{
	struct device seen = { .handle = handle, .number = platform_position(handle) };

	if (opencl_next.clGetDeviceInfo(handle, CL_DEVICE_NAME, NAME_SIZE - 1, seen.name, NULL))
		memcpy(seen.name, OPENCL_UNKNOWN, sizeof(OPENCL_UNKNOWN));
	read_address(&seen);

	HOLD_LOCK_OR_RETURN(OPENCL_UNKNOWN_DEVICE);
	for (const struct device *device = devices; device; device = device->next)
		if (device->handle == handle && strcmp(device->name, seen.name) == 0)
			return describe(device);
	while (is_taken(seen.name, seen.number))
		seen.number++;
	snprintf(seen.label, sizeof(seen.label), "%s #%u", seen.name, seen.number);
	seen.next = devices;

	struct device *added = malloc(sizeof(*added));

	if (!added)
		return OPENCL_UNKNOWN_DEVICE;
	*added = seen;
	devices = added;
	return describe(added);
}
