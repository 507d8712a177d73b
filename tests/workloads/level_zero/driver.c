/* driver.c - a Level Zero driver for the real loader. stand_in.h says how it behaves. */
#include <string.h>

#include "abilities.h"
#include "objects.h"

#define INIT_DRIVERS_ENTRY 1

struct _ze_device_handle_t stand_in_devices[DEVICE_COUNT] = { { 0x3a }, { 0x9b } };

static ze_result_t init(ze_init_flags_t flags)
{
	return OK;
}

static ze_result_t get_drivers(uint32_t *count, ze_driver_handle_t *drivers)
{
	static void *driver[8];

	if (*count && drivers)
		drivers[0] = (ze_driver_handle_t)driver;
	*count = 1;
	return OK;
}

static ze_result_t get_version(ze_driver_handle_t driver, ze_api_version_t *version)
{
	*version = getenv("STAND_IN_FUTURE") ? ZE_MAKE_VERSION(2, 0) : ZE_API_VERSION_1_3;
	return OK;
}

static ze_result_t get_driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *out)
{
	out->driverVersion = 1;
	return OK;
}

static ze_result_t get_devices(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *out)
{
	if (!*count || *count > DEVICE_COUNT)
		*count = DEVICE_COUNT;
	for (uint32_t i = 0; out && i < *count; i++)
		out[i] = &stand_in_devices[i];
	return OK;
}

static ze_result_t get_device_properties(ze_device_handle_t device, ze_device_properties_t *out)
{
	ENTER();
	const char *clock = getenv("STAND_IN_CLOCK") ?: "";
	bool asks_for_rate = out->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;

	if (asks_for_rate && !strcmp(clock, "old"))
		return ZE_RESULT_ERROR_INVALID_ENUMERATION;
	*out = (ze_device_properties_t){ .stype = out->stype,
					 .pNext = out->pNext,
					 .type = ZE_DEVICE_TYPE_GPU,
					 .vendorId = 0x8086,
					 .maxMemAllocSize = UINT64_C(1) << 32,
					 .numSlices = 1,
					 .numSubslicesPerSlice = 1,
					 .numEUsPerSubslice = 8,
					 .timestampValidBits = 36,
					 .kernelTimestampValidBits = timestamp_bits(),
					 .name = "Stand-in GPU" };
	if (strcmp(clock, "broken") != 0)
		out->timerResolution = asks_for_rate && !*clock ? ticks_per_second()
								: 1000000000 / ticks_per_second();
	return OK;
}

static ze_result_t get_pci_properties(ze_device_handle_t device, ze_pci_ext_properties_t *out)
{
	out->address = (ze_pci_address_ext_t){ .bus = device->bus };
	return OK;
}

static ze_result_t get_clocks(ze_device_handle_t device, uint64_t *host, uint64_t *ticks)
{
	ENTER();
	*host = host_ns();
	*ticks = ticks_at(*host);
	return OK;
}

static ze_result_t create_context(ze_driver_handle_t driver, const ze_context_desc_t *description,
				  ze_context_handle_t *out)
{
	*out = new_object(sizeof(**out));
	return OK;
}

static ze_result_t destroy_context(ze_context_handle_t context)
{
	ENTER();
	require(!context->objects || getenv("STAND_IN_LEAKS"),
		"a context is empty when it is destroyed");
	free(context);
	return OK;
}

static ze_result_t find_extension(ze_driver_handle_t driver, const char *name, void **out)
{
	if (strcmp(name, COUNTER_MAKER) != 0)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	*out = create_counter;
	return OK;
}

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers, void *description)
{
	return get_drivers(count, drivers);
}

TABLE(Global, ze_global_dditable_t)
{
	table->pfnInit = init;
	if (version >= ZE_MAKE_VERSION(1, 10))
		((void **)table)[INIT_DRIVERS_ENTRY] = init_drivers;
	return OK;
}

TABLE(Driver, ze_driver_dditable_t)
{
	table->pfnGet = get_drivers;
	table->pfnGetApiVersion = get_version;
	table->pfnGetProperties = get_driver_properties;
	add_driver_abilities(table);
	table->pfnGetExtensionFunctionAddress = find_extension;
	return OK;
}

TABLE(Device, ze_device_dditable_t)
{
	table->pfnGet = get_devices;
	table->pfnGetProperties = get_device_properties;
	table->pfnPciGetPropertiesExt = get_pci_properties;
	table->pfnGetGlobalTimestamps = get_clocks;
	add_device_abilities(table);
	return OK;
}

TABLE(Context, ze_context_dditable_t)
{
	table->pfnCreate = create_context;
	table->pfnDestroy = destroy_context;
	add_context_abilities(table);
	return OK;
}
