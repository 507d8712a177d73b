/*
 * gpu.h - find the node's GPUs on the PCI bus.
 *
 * Only what the kernel's PCI and power code keeps in memory is read here. No driver is asked, so
 * nothing hangs and no GPU wakes.
 */
#pragma once

#include <stdbool.h>

#include "device/attributes.h"

#define PCI_DEVICES "/sys/bus/pci/devices"
#define PCI_ADDRESS_BYTES 20

#define PCI_VENDOR_AMD 0x1002
#define PCI_VENDOR_NVIDIA 0x10de
#define PCI_VENDOR_INTEL 0x8086

struct gpu {
	char address[PCI_ADDRESS_BYTES];
	char path[sizeof(PCI_DEVICES) + PCI_ADDRESS_BYTES];
	unsigned int vendor, model;
	int is_held; /* by a profiled process; for g_atomic_int_get() and _set() */
};

/* A text may be empty, and a number NOT_MEASURED. */
struct gpu_identity {
	char driver[32];
	char name[128];
	int64_t memory_bytes;
	char problem[256]; /* why figures are missing, and the cure, as a phrase */
};

#define DRIVER_CURE "look for the driver's errors in dmesg"

struct gpu_reading {
	int64_t load_pct, memory_bytes, clock_mhz, power_mw;
	bool is_load_a_bound; /* it is the time out of the idle state, which work may not fill */
};

#define NO_READING \
	((struct gpu_reading){ NOT_MEASURED, NOT_MEASURED, NOT_MEASURED, NOT_MEASURED, false })

/* An array of struct gpu in order of address, for g_array_unref(). */
GArray *gpus_list(void);

/* An index into gpus, or NO_GPU. address may be NULL. */
int gpus_find(const GArray *gpus, const char *address);
#define NO_GPU (-1)

/* The name of its DRM node of that kind ("card", "renderD"), for g_free(), or NULL. */
char *gpu_node_name(const struct gpu *gpu, const char *kind);

/* The bound driver's name and nothing else. */
struct gpu_identity gpu_bare_identity(const struct gpu *gpu);

/* Suspended or about to be. Almost any question to its driver would wake it. */
bool gpu_is_asleep(const struct gpu *gpu);

/* How long it must be left alone before it suspends, or NOT_MEASURED if it never does. */
int64_t gpu_suspend_delay_ms(const struct gpu *gpu);
