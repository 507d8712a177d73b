/* roctx_library.h - what these workloads use of ROCTx. */
#pragma once

#include <stdint.h>

enum {
	ROCTX_DOMAIN = 5,
	ROCTX_PUSH = 1,
	ROCTX_POP = 2
};

typedef int roctx_tracer(uint32_t domain, uint32_t operation, void *data);

int roctxRangePushA(const char *name);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *name);
void roctxRangeStop(uint64_t id);
/* Only roctracer's library has it. */
__attribute__((weak)) void roctxRegisterTracerCallback(roctx_tracer *callback);
