#include "analyze/gpu_names.h"

#include <string.h>

#include "analyze/sycl_names.h"
#include "binary/amd_kernel.h"
#include "binary/demangle.h"

const char *gpu_kernel_name(struct profile *profile, const char *runtime, const char *symbol)
{
	/* A name in OpenCL C is never mangled, whatever it looks like; SYCL's are. */
	if (!symbol || (!g_strcmp0(runtime, "OpenCL") && !sycl_is_kernel(symbol)))
		return symbol;

	g_autofree char *stem = g_strdup(symbol);

	if (g_str_has_suffix(stem, AMD_DESCRIPTOR_SUFFIX))
		stem[strlen(stem) - strlen(AMD_DESCRIPTOR_SUFFIX)] = '\0';

	g_autofree char *name = sycl_kernel_name(stem);

	if (!name && g_str_has_prefix(stem, "_Z"))
		name = demangle(NULL, stem);
	return profile_text(profile, name ?: stem);
}

const char *gpu_kernel_signature(struct profile *profile, const char *runtime, const char *symbol,
				 bool has_suffix)
{
	if (!symbol)
		return profile_text(profile, UNKNOWN_NAME);
	/* SYCL names a kernel by a type, which has no parameters. */
	if (!g_strcmp0(runtime, "OpenCL") || g_str_has_prefix(symbol, "_ZTS"))
		return gpu_kernel_name(profile, runtime, symbol);

	bool is_descriptor = g_str_has_suffix(symbol, AMD_DESCRIPTOR_SUFFIX);
	bool is_amds = is_descriptor || !g_strcmp0(runtime, "HIP") || !g_strcmp0(runtime, "HSA");
	g_autofree char *stem = g_strndup(
		symbol, strlen(symbol) - (is_descriptor ? strlen(AMD_DESCRIPTOR_SUFFIX) : 0));
	g_autofree char *whole =
		g_strconcat(stem, has_suffix && is_amds ? AMD_DESCRIPTOR_SUFFIX : "", NULL);
	g_autofree char *name = demangle_in_full(whole);

	return profile_text(profile, name);
}
