#include "analyze/gpu_callers.h"

#include <string.h>

#include "analyze/excess.h"

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; text && *prefixes; prefixes++)
		if (g_str_has_prefix(text, *prefixes))
			return true;
	return false;
}

/* nvcc links CUDA's runtime into the program, where only the names of its functions tell. */
static bool is_in_runtime(const struct frame *frame)
{
	static const char *const libraries[] = { "libOpenCL.",
						 "libamdhip64.",
						 "libhsa-runtime64.",
						 "libcuda.",
						 "libcudart",
						 "libze_",
						 "libsycl.",
						 "libur_",
						 "libomptarget",
						 "libdrm",
						 NULL };
	static const char *const functions[] = { "__cuda", "libcudart_static_", NULL };

	return starts_with_any(frame->module, libraries) ||
	       starts_with_any(frame->name, functions) ||
	       (g_str_has_prefix(frame->name, "cuda") &&
		g_ascii_isupper(frame->name[strlen("cuda")]));
}

static const struct path *outermost_in_runtime(const struct path *path)
{
	const struct path *outermost = NULL;

	for (; path; path = path->parent)
		if (is_in_runtime(path->frame))
			outermost = path;
	return outermost;
}

const struct frame *host_function_of(const struct path *path)
{
	const struct path *call = outermost_in_runtime(path);

	return path->mpi_call ?: call ? call->frame : responsible_function(path);
}

/* For each kernel, a compiler makes a function that launches it. */
static bool is_stub(const struct frame *frame, const struct frame *kernel)
{
	return frame->name == kernel->name || strstr(frame->name, "__device_stub_");
}

const struct frame *gpu_caller_of(const struct path *operation)
{
	const struct path *caller = (outermost_in_runtime(operation->parent) ?: operation)->parent;

	while (caller && is_stub(caller->frame, operation->frame))
		caller = caller->parent;
	if (!caller || caller->frame->kind == FRAME_TRUNCATED || caller->frame->kind == FRAME_RANGE)
		return NULL;
	return responsible_function(caller);
}
