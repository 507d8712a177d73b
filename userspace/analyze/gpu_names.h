/* gpu_names.h - a GPU kernel's name as the programmer wrote it. */
#pragma once

#include "analyze/profile.h"

/*
 * A store keeps the symbol that the runtime gave: rocprof's formats need it, and a privileged
 * collector is not to demangle what a job chose. All three are texts of the profile, or NULL.
 */
const char *gpu_kernel_name(struct profile *profile, const char *runtime, const char *symbol);

/*
 * As AMD's tools show it: with its parameters and, if asked for, the suffix of its descriptor.
 * Never NULL.
 */
const char *gpu_kernel_signature(struct profile *profile, const char *runtime, const char *symbol,
				 bool has_suffix);
