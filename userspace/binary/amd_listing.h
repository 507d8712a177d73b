/* amd_listing.h - the kernels of an AMD code object, as a worker hands them to the collector. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "binary/amd_kernel.h"

struct amd_listed_kernel {
	char *name; /* as mangled, for g_free() */
	struct amd_descriptor descriptor;
	const struct amd_target *target; /* NULL if it is not known */
};

/* The worker's side. end may lie past the file's. Floating, or NULL if that is no code object. */
GVariant *amd_listing_read(int fd, uint64_t start, uint64_t end);

/* The listing is untrusted. address is a dispatch's kernel_object, less the load bias. */
bool amd_listing_find(GVariant *listing, uint64_t address, struct amd_listed_kernel *kernel);
