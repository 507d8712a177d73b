/*
 * probed_cuda.c - CUDA is probed in its runtime, which knows a kernel by a function of the host's,
 * and in its driver, which also gets the launches of programs without a runtime that can be found.
 */
#include <glib.h>

#include "collect/probed_runtime.h"

/* A function, and its twin for programs whose default stream is each thread's own. */
#define LAUNCH(name, action, level)                        \
	{ name, action, .parameter = (level) },            \
	{                                                  \
		name "_ptsz", action, .parameter = (level) \
	}

static const struct probed_function runtime_functions[] = {
	LAUNCH("__cudaLaunchKernel", PROBE_CUDA_TRIPLES, CUDA_FROM_STUB),
	LAUNCH("cudaLaunchKernel", PROBE_CUDA_TRIPLES, CUDA_IN_RUNTIME),
	LAUNCH("cudaLaunchCooperativeKernel", PROBE_CUDA_TRIPLES, CUDA_IN_RUNTIME),
	LAUNCH("cudaLaunchKernelExC", PROBE_CUDA_CONFIGURED, CUDA_IN_RUNTIME),
	LAUNCH("cudaGraphLaunch", PROBE_CUDA_GRAPH, CUDA_IN_RUNTIME),
};

static const struct probed_function driver_functions[] = {
	LAUNCH("cuLaunchKernel", PROBE_CUDA_NUMBERS, CUDA_IN_DRIVER),
	LAUNCH("cuLaunchCooperativeKernel", PROBE_CUDA_NUMBERS, CUDA_IN_DRIVER),
	LAUNCH("cuLaunchKernelEx", PROBE_CUDA_CONFIGURED, CUDA_IN_DRIVER),
	LAUNCH("cuGraphLaunch", PROBE_CUDA_GRAPH, CUDA_IN_DRIVER),

	{ "cuModuleGetFunction", PROBE_CREATE, .argument = 2, .output = PROBE_OUTPUT(0) },
	{ "cuLibraryGetKernel", PROBE_CREATE, .argument = 2, .output = PROBE_OUTPUT(0) },
	{ "cuKernelGetFunction", PROBE_DERIVE, .argument = 1, .output = PROBE_OUTPUT(0) },

	/* Kernels go with their module, and modules with their context. */
	{ "cuModuleUnload", .action = PROBE_RELEASE_ANY },
	{ "cuLibraryUnload", .action = PROBE_RELEASE_ANY },
	{ "cuCtxDestroy", .action = PROBE_RELEASE_ANY },
	{ "cuCtxDestroy_v2", .action = PROBE_RELEASE_ANY },
	{ "cuDevicePrimaryCtxRelease", .action = PROBE_RELEASE_ANY },
	{ "cuDevicePrimaryCtxRelease_v2", .action = PROBE_RELEASE_ANY },
	{ "cuDevicePrimaryCtxReset", .action = PROBE_RELEASE_ANY },
	{ "cuDevicePrimaryCtxReset_v2", .action = PROBE_RELEASE_ANY },
};

/* nvcc links the runtime into the program, unless it is told otherwise. */
const struct probed_runtime probed_cuda_runtime = { "CUDA", "libcudart", runtime_functions,
						    G_N_ELEMENTS(runtime_functions), true };
const struct probed_runtime probed_cuda_driver = { "CUDA", "libcuda.so", driver_functions,
						   G_N_ELEMENTS(driver_functions), false };
