/* ze_devices.c - a device's label and address, and its clock. */
#include <stdio.h>

#include "agent/index.h"
#include "agent/ze.h"
#include "base/clock.h"
#include "ze_entry.h"

/* timerResolution is a tick's nanoseconds or the ticks of a second. Its size tells which. */
#define TICK_NS_MAX 10000
#define TICK_RATE_MIN 1000000
/* The clocks drift apart by some 100 parts in a million, and asking takes a system call. */
#define ANCHOR_LIFE_NS (50 * NS_PER_MS)
#define ANCHOR_TRIES 3
#define ANCHOR_ERROR_NS (NS_PER_MS / 10)

static struct index devices, labels;

static void read_clock(struct l0_device *device, const struct l0_device_properties *properties)
{
	uint64_t resolution = properties->timer_resolution;
	uint32_t bits = properties->kernel_timestamp_bits;

	if (!bits || bits > 64)
		return;
	device->tick_mask = UINT64_MAX >> (64 - bits);
	if (resolution <= TICK_NS_MAX)
		device->tick_ns = (double)resolution;
	else if (resolution >= TICK_RATE_MIN)
		device->tick_ns = (double)NS_PER_S / (double)resolution;
}

static void take_label(struct l0_device *device, const char *name, uint32_t number)
{
	uint64_t key;

	do {
		int length = snprintf(device->label, sizeof(device->label), "%.255s #%u", name,
				      number++);

		key = hash_bytes(0, device->label, length);
	} while (index_find(&labels, key));
	index_add(&labels, key, sizeof(key));
}

static struct l0_device *add_device(l0_handle handle, uint32_t number)
{
	struct l0_device *device = index_add(&devices, (uintptr_t)handle, sizeof(*device));
	/* The newer question first: the older one's whole nanoseconds can be 2% off. */
	struct l0_device_properties properties = { .head.type = L0_DEVICE_PROPERTIES_1_2 };
	struct l0_pci_properties pci = { .head.type = L0_PCI_PROPERTIES };

	if (!device)
		return NULL;
	if (l0.DeviceGetProperties(handle, &properties)) {
		properties = (struct l0_device_properties){ .head.type = L0_DEVICE_PROPERTIES };
		l0.DeviceGetProperties(handle, &properties);
	}
	read_clock(device, &properties);
	take_label(device, *properties.name ? properties.name : L0_UNKNOWN, number);
	if (l0.DevicePciGetPropertiesExt && !l0.DevicePciGetPropertiesExt(handle, &pci))
		snprintf(device->address, sizeof(device->address), "%04x:%02x:%02x.%x", pci.domain,
			 pci.bus, pci.device, pci.function);
	return device;
}

/* One that was not listed is a sub-device, and is numbered after those that were. */
struct l0_device *l0_device_of(l0_handle handle)
{
	struct l0_device *device = index_find(&devices, (uintptr_t)handle) ?: add_device(handle, 0);

	if (device && !device->tick_ns)
		L0_NOTE("a device's work is counted but not timed, since its driver gives no "
			"usable timerResolution or kernelTimestampValidBits.");
	return device;
}

static void note_listed(struct l0_call *call)
{
	const l0_handle *handles = L0_ARGUMENT(call, l0_handle *, L0_DEVICES_OUT);
	uint32_t version;

	if (call->result || !handles)
		return;
	if (!l0.DriverGetApiVersion(L0_HANDLE(call, L0_OBJECT), &version) &&
	    ZE_MAJOR_OF(version) != ZE_KNOWN_MAJOR) {
		l0_refuse_version("driver", version);
		return;
	}
	for (uint32_t i = 0; i < *L0_ARGUMENT(call, uint32_t *, L0_DEVICES_COUNT); i++)
		if (handles[i] && !index_find(&devices, (uintptr_t)handles[i]))
			add_device(handles[i], i);
}

L0_TRACE(DeviceGet, NULL, note_listed);

/* Which clock the driver's host time is on depends on its version, so that goes unused. */
static void anchor(struct l0_device *device)
{
	device->anchor_ns = 0;
	for (int i = 0; i < ANCHOR_TRIES && !device->anchor_ns; i++) {
		uint64_t before_ns = now_ns(), host;
		l0_result result = l0.DeviceGetGlobalTimestamps((l0_handle)device->handle, &host,
								&device->anchor_ticks);

		device->asked_ns = now_ns();
		if (result)
			return;
		if (device->asked_ns - before_ns <= 2 * ANCHOR_ERROR_NS)
			device->anchor_ns = before_ns + (device->asked_ns - before_ns) / 2;
	}
}

uint64_t l0_device_ticks(struct l0_device *device, uint64_t time_ns)
{
	if (time_ns > device->asked_ns + ANCHOR_LIFE_NS)
		anchor(device);
	if (!device->anchor_ns || !device->tick_ns)
		return 0;
	return device->anchor_ticks +
	       (int64_t)((double)(int64_t)(time_ns - device->anchor_ns) / device->tick_ns);
}

static double span_ns(const struct l0_device *device, uint64_t from, uint64_t to)
{
	return (double)((to - from) & device->tick_mask) * device->tick_ns;
}

struct device_times l0_device_times(const struct l0_device *device, uint64_t queued_ticks,
				    const struct l0_timestamps *stamps, uint64_t elapsed_ns)
{
	double turn_ns = (double)device->tick_mask * device->tick_ns;
	double duration_ns = span_ns(device, stamps->start, stamps->end);
	double queued_ns = span_ns(device, queued_ticks, stamps->start);

	if (duration_ns > (double)AGENT_WEIGHT_MAX || (double)elapsed_ns >= duration_ns + turn_ns)
		return (struct device_times){ 0 };
	/* It cannot have begun before its call, but by the anchor's error it may seem to. */
	if (span_ns(device, stamps->start, queued_ticks) <= 2 * ANCHOR_ERROR_NS)
		queued_ns = 0;

	bool has_queued = queued_ticks && queued_ns <= (double)elapsed_ns;
	uint64_t start = 1 + (has_queued ? (uint64_t)queued_ns : 0);

	return (struct device_times){ .queued = has_queued,
				      .start = start,
				      .end = start + (uint64_t)(duration_ns + 0.5) };
}
