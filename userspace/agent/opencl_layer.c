/* opencl_layer.c - the entry points by which an ICD loader takes the agent as a layer. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/opencl.h"

#define DISPATCH_ENTRIES (sizeof(cl_icd_dispatch) / sizeof(void *))

cl_icd_dispatch opencl_next;
static cl_icd_dispatch hooks;

cl_int opencl_answer(const void *value, size_t size, size_t room, void *out, size_t *size_out)
{
	if (out && room < size)
		return CL_INVALID_VALUE;
	if (out && size)
		memcpy(out, value, size);
	if (size_out)
		*size_out = size;
	return CL_SUCCESS;
}

AGENT_EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
				   void *param_value, size_t *param_value_size_ret)
{
	static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;

	if (param_name == CL_LAYER_API_VERSION)
		return opencl_answer(&version, sizeof(version), param_value_size, param_value,
				     param_value_size_ret);
#ifdef CL_LAYER_NAME
	if (param_name == CL_LAYER_NAME)
		return opencl_answer("rankflame", sizeof("rankflame"), param_value_size,
				     param_value, param_value_size_ret);
#endif
	return CL_INVALID_VALUE;
}

/* Completions call through the loader, and may come after the program has closed it. */
static void keep_loaded(const void *address)
{
	Dl_info library;

	if (dladdr(address, &library) &&
	    !dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		dlerror();
}

/*
 * ocl-icd splits the variable in place, so that programs started from here on would get its first
 * layer alone. That is the user's, if they have one.
 */
static void stay_in_environment(void)
{
	const char *layers = getenv(AGENT_LAYERS_VARIABLE);
	char *repaired;
	Dl_info self;

	if (!layers || !dladdr(&hooks, &self) || strstr(layers, self.dli_fname) ||
	    asprintf(&repaired, "%s:%s", layers, self.dli_fname) < 0)
		return;
	setenv(AGENT_LAYERS_VARIABLE, repaired, 1);
	free(repaired);
}

/* A loader may have fewer entries than the headers, or leave some empty. */
static void keep_hooks_with_a_target(void)
{
	const void *none = NULL;

	for (size_t offset = 0; offset < sizeof(hooks); offset += sizeof(none))
		if (!memcmp((char *)&opencl_next + offset, &none, sizeof(none)))
			memcpy((char *)&hooks + offset, &none, sizeof(none));
}

static void install(cl_uint entry_count, const cl_icd_dispatch *target)
{
	memcpy(&opencl_next, target,
	       (entry_count < DISPATCH_ENTRIES ? entry_count : DISPATCH_ENTRIES) * sizeof(void *));
	/* OpenCL 1.1 brought it, and all else that the agent calls of its own accord. */
	if (!opencl_next.clSetEventCallback)
		return;
	opencl_hook_queues(&hooks);
	opencl_hook_waits(&hooks);
	opencl_hook_kernels(&hooks);
	opencl_hook_transfers(&hooks);
	opencl_hook_buffers(&hooks);
	opencl_hook_unified_memory(&hooks);
	keep_hooks_with_a_target();
}

/*
 * The loader passes on the calls whose entries are empty. A second loader in the process gets the
 * same hooks, and so the first one's targets: they all dispatch on the object that they are given.
 */
AGENT_EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
				cl_uint *num_entries_ret,
				const cl_icd_dispatch **layer_dispatch_ret)
{
	static atomic_flag is_installed = ATOMIC_FLAG_INIT;
	KEEP_ERRNO;

	if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret)
		return CL_INVALID_VALUE;
	if (agent_is_recording()) {
		if (!atomic_flag_test_and_set(&is_installed)) {
			keep_loaded(__builtin_return_address(0));
			install(num_entries, target_dispatch);
		}
		stay_in_environment();
		agent_warm_up(&CALLER());
	}
	*num_entries_ret = DISPATCH_ENTRIES;
	*layer_dispatch_ret = &hooks;
	return CL_SUCCESS;
}
