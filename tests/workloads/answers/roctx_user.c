/*
 * roctx-user [LIBRARY] - HIP work and CPU time within ROCTx ranges, which a tool of its own counts.
 * It is built as that library too, which it then loads in mid-run.
 */
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include "roctx_library.h"
#include "spin.h"

#define BYTES 4096
#define SPIN_SECONDS 0.03

ALWAYS_INLINE void work(void *buffer)
{
	if (hipMemset(buffer, 0, BYTES) || hipDeviceSynchronize())
		abort();
	spin(SPIN_SECONDS);
}

FRAME void in_library(void *buffer)
{
	work(buffer);
}

void use_library(void *buffer);

void use_library(void *buffer)
{
	printf("%d\n", roctxRangePushA("library"));
	in_library(buffer);
	printf("%d\n", roctxRangePop());
}

FRAME void in_none(void *buffer)
{
	work(buffer);
}

FRAME void in_outer(void *buffer)
{
	work(buffer);
}

FRAME void in_inner(void *buffer)
{
	work(buffer);
}

FRAME void in_started(void *buffer)
{
	work(buffer);
}

static int traced_calls;

static int trace(uint32_t domain __attribute__((unused)), uint32_t operation,
		 void *data __attribute__((unused)))
{
	traced_calls += operation == ROCTX_PUSH || operation == ROCTX_POP;
	return 0;
}

int main(int argc, char **argv)
{
	void *buffer;

	if (roctxRegisterTracerCallback)
		roctxRegisterTracerCallback(trace);
	roctxRangePushA("before HIP");
	if (hipMalloc(&buffer, BYTES))
		abort();
	printf("%d\n", roctxRangePushA("outer"));
	roctxRangePushA("inner");
	in_inner(buffer);
	printf("%d\n", roctxRangePop());

	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;

	in_outer(buffer);
	if (library)
		((void (*)(void *))dlsym(library, "use_library"))(buffer);

	uint64_t id = roctxRangeStartA("started");

	roctxRangePop();
	roctxRangePop();
	printf("%d\n", roctxRangePop());
	in_started(buffer);
	roctxRangeStop(id);
	in_none(buffer);
	printf("%d calls traced\n", traced_calls);
	return 0;
}
