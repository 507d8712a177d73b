/* amd_code_object.h - list the kernels of an AMD code object, version 3 or later, from its bytes.
 */
#pragma once

#include "binary/amd_kernel.h"

struct amd_code_kernel {
	const char *name; /* as mangled; it lies in the bytes, and no NUL ends it */
	size_t name_length;
	uint64_t address; /* a dispatch's kernel_object, less the load bias */
	struct amd_descriptor descriptor;
	const struct amd_target *target; /* NULL if it is not known */
};

/* The bytes are untrusted, and need not be aligned. False if they are no such code object. */
bool amd_code_object_read(const void *bytes, size_t size,
			  void (*found)(const struct amd_code_kernel *kernel, void *context),
			  void *context);
