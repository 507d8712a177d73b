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

static bool is_in_runtime_library(const struct frame *frame)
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

	return starts_with_any(frame->module, libraries);
}

/* nvcc links CUDA's runtime into the program, and much of SYCL's is in its headers. */
static bool has_runtimes_name(const struct frame *frame)
{
	static const char *const prefixes[] = { "__cuda", "cudart::", "libcudart_static_",
						"sycl::", NULL };

	return (frame->kind == FRAME_NATIVE || frame->kind == FRAME_INLINED) &&
	       (starts_with_any(frame->name, prefixes) ||
		(g_str_has_prefix(frame->name, "cuda") &&
		 g_ascii_isupper(frame->name[strlen("cuda")])));
}

/* A program's own cudaSolve() is told from the runtime's by the code of its file that it calls. */
static bool calls_own_code(const struct path *leaf, const struct path *function)
{
	for (const struct path *path = leaf; path != function; path = path->parent)
		if (path->frame->module == function->frame->module &&
		    path->frame->kind == FRAME_NATIVE && frame_has_name(path->frame) &&
		    !has_runtimes_name(path->frame))
			return true;
	return false;
}

static const struct path *outermost_in_runtime(const struct path *leaf)
{
	const struct path *outermost = NULL;

	for (const struct path *path = leaf; path; path = path->parent)
		if (is_in_runtime_library(path->frame) ||
		    (has_runtimes_name(path->frame) && !calls_own_code(leaf, path)))
			outermost = path;
	return outermost;
}

const struct frame *host_function_of(const struct path *path)
{
	const struct path *call = outermost_in_runtime(path);

	return path->mpi_call ?: call ? call->frame : responsible_function(path);
}

const struct frame *gpu_call_of(const struct path *operation)
{
	const struct path *call = outermost_in_runtime(operation->parent);

	return call && frame_has_name(call->frame) ? call->frame : operation->frame;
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
