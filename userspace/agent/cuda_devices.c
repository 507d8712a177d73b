/* cuda_devices.c - the names, addresses and limits of the devices that the process can see. */
#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/cuda_tool.h"

static const struct cuda_device unknown_device = { .label = CUDA_UNKNOWN };
static struct cuda_device *devices;
static atomic_uint device_count;

static int attribute(int handle, enum cuda_attribute which)
{
	int value = 0;

	return cuda_driver.cuDeviceGetAttribute(&value, which, handle) || value < 0 ? 0 : value;
}

static struct cuda_device describe(int number)
{
	struct cuda_device device = unknown_device;
	char name[sizeof(device.label) - 16] = "";
	int handle;

	if (cuda_driver.cuDeviceGet(&handle, number))
		return device;
	cuda_driver.cuDeviceGetName(name, sizeof(name) - 1, handle);
	snprintf(device.label, sizeof(device.label), "%s #%d", *name ? name : CUDA_UNKNOWN, number);
	if (cuda_driver.cuDeviceGetPCIBusId(device.address, sizeof(device.address) - 1, handle))
		*device.address = '\0';
	for (char *letter = device.address; *letter; letter++)
		*letter = (char)tolower(*letter);
	device.limits = (struct cuda_limits){
		.capability_major = attribute(handle, CUDA_CAPABILITY_MAJOR),
		.warp_size = attribute(handle, CUDA_WARP_SIZE),
		.threads = attribute(handle, CUDA_UNIT_THREADS),
		.blocks = attribute(handle, CUDA_UNIT_BLOCKS),
		.registers = attribute(handle, CUDA_UNIT_REGISTERS),
		.shared_bytes = attribute(handle, CUDA_UNIT_SHARED_BYTES),
		.block_reserved_bytes = attribute(handle, CUDA_BLOCK_RESERVED_BYTES),
	};
	return device;
}

static void describe_all(void)
{
	int count = 0;

	if (cuda_driver.cuDeviceGetCount(&count) || count < 1 ||
	    !(devices = calloc(count, sizeof(*devices))))
		return;
	for (int i = 0; i < count; i++)
		devices[i] = describe(i);
	device_count = count;
}

void cuda_devices_describe(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, describe_all);
}

const struct cuda_device *cuda_device_at(uint32_t number)
{
	return number < device_count ? &devices[number] : &unknown_device;
}

const struct cuda_device *cuda_device_of(void *context)
{
	uint32_t number;

	if (!context || cupti.cuptiGetDeviceId(context, &number))
		return &unknown_device;
	return cuda_device_at(number);
}
