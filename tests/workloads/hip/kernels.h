/*
 * kernels.h - the kernels of the HIP workloads. Their code never runs, but what they take of a
 * compute unit is known. They need none of AMD's device libraries, so that plain Clang builds them.
 */
#pragma once

#define KERNEL __attribute__((global))
#define SHARED __attribute__((shared))
#define WORK_ITEM __builtin_amdgcn_workitem_id_x()

/* x86-64's compiler must not see the GPU's registers. */
#ifdef __HIP_DEVICE_COMPILE__
#define USE_REGISTERS(...) asm volatile("" ::: __VA_ARGS__)
#else
#define USE_REGISTERS(...)
#endif

KERNEL void vector_add(float *sum, const float *a, const float *b)
{
	sum[WORK_ITEM] = a[WORK_ITEM] + b[WORK_ITEM];
}

namespace physics
{
template <typename Number, int factor> KERNEL void scale(Number *values)
{
	values[WORK_ITEM] *= factor;
}
} // namespace physics

extern "C" KERNEL void in_graph(float *values)
{
	values[WORK_ITEM] = 1;
}

extern "C" KERNEL void many_registers()
{
	USE_REGISTERS("v99", "a27", "s69");
}

extern "C" KERNEL void tiled(float *values)
{
	SHARED volatile float tile[4096];

	tile[WORK_ITEM] = values[WORK_ITEM];
	values[WORK_ITEM] = tile[4095 - WORK_ITEM];
}

extern "C" KERNEL void spilling(int *values)
{
	volatile int table[250];

	table[values[0]] = 1;
	values[1] = table[values[2]];
}
