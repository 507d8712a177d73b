/* trial_cuda.c - launch a kernel a known number of times, through the driver, which compiles it. */
#include <stddef.h>
#include <stdint.h>

#include "base/library.h"
#include "doctor/trial_child.h"

#define DRIVER "libcuda.so.1"
#define IS_A_STUB 34
#define NO_DEVICE 100

#define FUNCTIONS(F)                                                                             \
	F(cuInit, unsigned int flags)                                                            \
	F(cuDeviceGet, int *device, int ordinal)                                                 \
	F(cuDeviceGetName, char *name, int size, int device)                                     \
	F(cuDevicePrimaryCtxRetain, void **context, int device)                                  \
	F(cuCtxSetCurrent, void *context)                                                        \
	F(cuModuleLoadData, void **module, const void *image)                                    \
	F(cuModuleGetFunction, void **kernel, void *module, const char *name)                    \
	F(cuLaunchKernel, void *kernel, unsigned int, unsigned int, unsigned int, unsigned int,  \
	  unsigned int, unsigned int, unsigned int shared_bytes, void *stream, void **arguments, \
	  void **extra)                                                                          \
	F(cuCtxSynchronize, void)

#define POINTER(name, ...) int (*name)(__VA_ARGS__);
#define NAME(name, ...) #name,

static struct {
	FUNCTIONS(POINTER)
} cuda;

static const char ptx[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
			  ".visible .entry trial(.param .u64 unused) { ret; }\n";

static bool went_well(const char *step, int code)
{
	if (code)
		trial_tell("CUDA" OUTCOME_BROKEN ", with error %d as it %s", code, step);
	return !code;
}

static bool start(void)
{
	static const char *const names[] = { FUNCTIONS(NAME) NULL };
	struct error err;

	if (library_load(DRIVER, "NVIDIA's driver", names, &cuda, &err)) {
		trial_tell(OUTCOME_ABSENT DRIVER);
		return false;
	}

	int code = cuda.cuInit(0);

	if (code != NO_DEVICE && code != IS_A_STUB)
		return went_well("starts", code);
	trial_tell(OUTCOME_ABSENT "device that " DRIVER " finds");
	return false;
}

void trial_run_cuda(bool is_probed)
{
	void *context, *module, *kernel;
	uint64_t argument = 1000;
	char name[256] = "";
	int device;

	if (!start() || !went_well("opens a device", cuda.cuDeviceGet(&device, 0)) ||
	    !went_well("makes a context", cuda.cuDevicePrimaryCtxRetain(&context, device)
						  ?: cuda.cuCtxSetCurrent(context)) ||
	    !went_well("builds a program", cuda.cuModuleLoadData(&module, ptx)) ||
	    !went_well("makes a kernel", cuda.cuModuleGetFunction(&kernel, module, "trial")))
		return;
	cuda.cuDeviceGetName(name, sizeof(name) - 1, device);
	trial_await_start(is_probed ? (void *)cuda.cuLaunchKernel : NULL);
	for (int i = 0; i < TRIAL_LAUNCHES; i++)
		if (!went_well("launches a kernel",
			       cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL,
						   (void *[]){ &argument }, NULL)))
			return;
	if (went_well("runs a kernel", cuda.cuCtxSynchronize()))
		trial_tell(OUTCOME_RAN "%s", name);
}
