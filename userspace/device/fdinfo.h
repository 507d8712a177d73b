/* fdinfo.h - what /proc/PID/fdinfo/FD says of a DRM client: one opening of a GPU's node. */
#pragma once

#include "device/gpu.h"

/* Totals since it was opened. Any number but the id may be NOT_MEASURED. */
struct drm_client {
	int64_t id; /* unique on its device, and the same for every dup() and fork() */
	char address[PCI_ADDRESS_BYTES]; /* may be empty */
	int64_t pasid;			 /* of amdgpu's address space */
	int64_t engine_ns;		 /* of all engines together */
	int64_t engine_cycles;		 /* likewise, from drivers that count no time */
	int64_t clock_cycles;		 /* the clock of those cycles, now */
	int64_t memory_bytes;		 /* in the device's own memory */
};

/* False if the text is not a DRM client's. */
bool fdinfo_parse(const char *text, struct drm_client *client);
