/* check.h - end a HIP workload at its first error. */
#pragma once

#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check(call, #call)
/* A frame that tests look for, under its plain name. */
#define FRAME extern "C" __attribute__((noinline))

static inline void check(hipError_t error, const char *call)
{
	if (error == hipSuccess)
		return;
	fprintf(stderr, "%s: %s\n", call, hipGetErrorName(error));
	exit(1);
}
