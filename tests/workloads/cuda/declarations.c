/*
 * declarations.c - rankflame's own declarations against NVIDIA's headers. Prints what differs.
 *
 * The headers keep the records of all earlier versions, so those are checked too. So is the
 * occupancy, against NVIDIA's calculator.
 */
#include <cuda_occupancy.h>
#include <cuda_runtime_api.h>
#include <cupti.h>
#include <stdio.h>

#include "agent/cuda_tool.h"

#ifdef WITH_NVML
#include <nvml.h>

#include "device/nvml.h"
#endif

#define FIELD_SIZE(type, field) sizeof(((type *)NULL)->field)
#define SAME(ours, theirs) check((long)(ours) == (long)(theirs), #ours " is not " #theirs)
#define SAME_FIELD(ours, field, theirs, their_field)                 \
	(SAME(offsetof(ours, field), offsetof(theirs, their_field)), \
	 SAME(FIELD_SIZE(ours, field), FIELD_SIZE(theirs, their_field)))

#define SAME_SIZES(ours, prefix, theirs)                       \
	(SAME_FIELD(ours, prefix grid[0], theirs, gridDimX),   \
	 SAME_FIELD(ours, prefix grid[1], theirs, gridDimY),   \
	 SAME_FIELD(ours, prefix grid[2], theirs, gridDimZ),   \
	 SAME_FIELD(ours, prefix block[0], theirs, blockDimX), \
	 SAME_FIELD(ours, prefix block[1], theirs, blockDimY), \
	 SAME_FIELD(ours, prefix block[2], theirs, blockDimZ))

#define SAME_WORK(ours, theirs)                                                          \
	(SAME_FIELD(ours, kind, theirs, kind), SAME_FIELD(ours, start, theirs, start),   \
	 SAME_FIELD(ours, end, theirs, end), SAME_FIELD(ours, device, theirs, deviceId), \
	 SAME_FIELD(ours, stream, theirs, streamId))

#define KERNEL_FIELD(field, theirs, their_field) \
	SAME_FIELD(struct cupti_kernel, field, theirs, their_field)
#define SAME_KERNEL(theirs)                                                              \
	(SAME_WORK(struct cupti_kernel, theirs), KERNEL_FIELD(name, theirs, name),       \
	 KERNEL_FIELD(registers, theirs, registersPerThread),                            \
	 KERNEL_FIELD(grid[0], theirs, gridX), KERNEL_FIELD(grid[1], theirs, gridY),     \
	 KERNEL_FIELD(grid[2], theirs, gridZ), KERNEL_FIELD(block[0], theirs, blockX),   \
	 KERNEL_FIELD(block[1], theirs, blockY), KERNEL_FIELD(block[2], theirs, blockZ), \
	 KERNEL_FIELD(static_shared_bytes, theirs, staticSharedMemory),                  \
	 KERNEL_FIELD(dynamic_shared_bytes, theirs, dynamicSharedMemory),                \
	 KERNEL_FIELD(local_bytes, theirs, localMemoryPerThread),                        \
	 KERNEL_FIELD(correlation, theirs, correlationId))

#define SAME_TRANSFER(theirs, with_correlation)                   \
	(SAME_WORK(struct cupti_transfer, theirs),                \
	 SAME_FIELD(struct cupti_transfer, bytes, theirs, bytes), \
	 SAME_FIELD(with_correlation, correlation, theirs, correlationId))
#define SAME_COPY(theirs, with_correlation)       \
	(SAME_TRANSFER(theirs, with_correlation), \
	 SAME_FIELD(struct cupti_transfer, copy_kind, theirs, copyKind))

#define SAME_ALLOCATION(theirs, pointer, size)                         \
	(SAME_FIELD(struct cuda_allocation, address, theirs, pointer), \
	 SAME_FIELD(struct cuda_allocation, bytes, theirs, size))

static int checks, failures;

static void check(bool holds, const char *complaint)
{
	checks++;
	failures += !holds;
	if (!holds)
		puts(complaint);
}

static void check_constants(void)
{
	SAME(CUPTI_NO_MORE_RECORDS, CUPTI_ERROR_MAX_LIMIT_REACHED);
	SAME(CUPTI_HAS_SUBSCRIBER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
	SAME(CUDA_BAD_HANDLE, CUDA_ERROR_INVALID_HANDLE);
	SAME(CUPTI_OF_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
	SAME(CUPTI_OF_RESOURCES, CUPTI_CB_DOMAIN_RESOURCE);
	SAME(CUPTI_CONTEXT_ENDS, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
	SAME(CUPTI_AT_ENTRY, CUPTI_API_ENTER);
	SAME(CUPTI_FLUSH_ALL, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	SAME(CUPTI_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
	SAME(CUPTI_FILL, CUPTI_ACTIVITY_KIND_MEMSET);
	SAME(CUPTI_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	SAME(CUPTI_CHILD_KERNEL, CUPTI_ACTIVITY_KIND_CDP_KERNEL);
	SAME(CUPTI_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
	SAME(CUPTI_HOST_TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
	SAME(CUPTI_DEVICE_TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH);
	SAME(CUPTI_HOST_TO_ARRAY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOA);
	SAME(CUPTI_ARRAY_TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_ATOH);
	SAME(CUPTI_ARRAY_TO_ARRAY, CUPTI_ACTIVITY_MEMCPY_KIND_ATOA);
	SAME(CUPTI_ARRAY_TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_ATOD);
	SAME(CUPTI_DEVICE_TO_ARRAY, CUPTI_ACTIVITY_MEMCPY_KIND_DTOA);
	SAME(CUPTI_DEVICE_TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD);
	SAME(CUPTI_HOST_TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_HTOH);
	SAME(CUPTI_PEER_TO_PEER, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
	SAME(CUDA_WARP_SIZE, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
	SAME(CUDA_UNIT_THREADS, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
	SAME(CUDA_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
	SAME(CUDA_UNIT_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
	SAME(CUDA_UNIT_REGISTERS, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
	SAME(CUDA_UNIT_BLOCKS, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
	SAME(CUDA_BLOCK_RESERVED_BYTES, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
	SAME(CUPTI_FIRST_OF_13 / 10000, CUPTI_API_VERSION / 10000);
}

static void check_records(void)
{
	SAME_KERNEL(CUpti_ActivityKernel8);
	SAME_KERNEL(CUpti_ActivityKernel9);
	SAME_KERNEL(CUpti_ActivityKernel10);
#if CUDA_VERSION >= 13020
	SAME_KERNEL(CUpti_ActivityKernel11);
#endif
	SAME_COPY(CUpti_ActivityMemcpy5, struct cupti_transfer);
	SAME_COPY(CUpti_ActivityMemcpy6, struct cupti_transfer);
	SAME_COPY(CUpti_ActivityMemcpyPtoP4, struct cupti_peer_copy);
	SAME_TRANSFER(CUpti_ActivityMemset4, struct cupti_transfer);
}

static void check_calls(void)
{
	SAME_FIELD(struct cupti_call, site, CUpti_CallbackData, callbackSite);
	SAME_FIELD(struct cupti_call, parameters, CUpti_CallbackData, functionParams);
	SAME_FIELD(struct cupti_call, result, CUpti_CallbackData, functionReturnValue);
	SAME_FIELD(struct cupti_call, kernel, CUpti_CallbackData, symbolName);
	SAME_FIELD(struct cupti_call, context, CUpti_CallbackData, context);
	SAME_FIELD(struct cupti_call, own_word, CUpti_CallbackData, correlationData);
	SAME_FIELD(struct cupti_call, correlation, CUpti_CallbackData, correlationId);
	SAME_FIELD(struct cupti_resource, context, CUpti_ResourceData, context);

	SAME_SIZES(struct cuda_launch, sizes., cuLaunchKernel_params);
	SAME_SIZES(struct cuda_launch, sizes., cuLaunchKernel_ptsz_params);
	SAME_SIZES(struct cuda_launch, sizes., cuLaunchCooperativeKernel_params);
	SAME_SIZES(struct cuda_sizes, , CUlaunchConfig);
	SAME_FIELD(struct cuda_configured_launch, sizes, cuLaunchKernelEx_params, config);
	/* The probes read both kinds of configuration alike. */
	SAME_FIELD(struct cuda_sizes, grid, cudaLaunchConfig_t, gridDim);
	SAME_FIELD(struct cuda_sizes, block, cudaLaunchConfig_t, blockDim);

	SAME_ALLOCATION(cuMemAlloc_v2_params, dptr, bytesize);
	SAME_ALLOCATION(cuMemAllocManaged_params, dptr, bytesize);
	SAME_ALLOCATION(cuMemAllocAsync_params, dptr, bytesize);
	SAME_ALLOCATION(cuMemAllocFromPoolAsync_params, dptr, bytesize);
	SAME_ALLOCATION(cuMemCreate_params, handle, size);
	SAME_FIELD(struct cuda_allocation, address, cuMemAllocPitch_v2_params, dptr);
	SAME_FIELD(struct cuda_pitched_allocation, pitch, cuMemAllocPitch_v2_params, pPitch);
	SAME_FIELD(struct cuda_pitched_allocation, height, cuMemAllocPitch_v2_params, Height);
	SAME_FIELD(struct cuda_release, address, cuMemFree_v2_params, dptr);
	SAME_FIELD(struct cuda_release, address, cuMemFreeAsync_params, dptr);
	SAME_FIELD(struct cuda_release, address, cuMemRelease_params, handle);
}

#ifdef WITH_NVML
static void check_nvml(void)
{
	SAME(NVML_NO_SAMPLES, NVML_ERROR_NOT_FOUND);
	SAME(NVML_NEEDS_ROOM, NVML_ERROR_INSUFFICIENT_SIZE);
	SAME(NVML_MULTIPROCESSOR_CLOCK, NVML_CLOCK_SM);
	SAME(sizeof(struct nvml_memory), sizeof(nvmlMemory_t));
	SAME_FIELD(struct nvml_memory, total, nvmlMemory_t, total);
	SAME_FIELD(struct nvml_memory, used, nvmlMemory_t, used);
	SAME(sizeof(struct nvml_load), sizeof(nvmlUtilization_t));
	SAME_FIELD(struct nvml_load, kernels_pct, nvmlUtilization_t, gpu);
	SAME(sizeof(struct nvml_process), sizeof(nvmlProcessInfo_t));
	SAME_FIELD(struct nvml_process, pid, nvmlProcessInfo_t, pid);
	SAME_FIELD(struct nvml_process, memory_bytes, nvmlProcessInfo_t, usedGpuMemory);
	SAME(sizeof(struct nvml_sample), sizeof(nvmlProcessUtilizationSample_t));
	SAME_FIELD(struct nvml_sample, pid, nvmlProcessUtilizationSample_t, pid);
	SAME_FIELD(struct nvml_sample, time_us, nvmlProcessUtilizationSample_t, timeStamp);
	SAME_FIELD(struct nvml_sample, kernels_pct, nvmlProcessUtilizationSample_t, smUtil);
}
#endif

static void check_occupancy(int minor, struct cuda_limits limits)
{
	const cudaOccDeviceProp device = {
		.computeMajor = limits.capability_major,
		.computeMinor = minor,
		.maxThreadsPerBlock = 1024,
		.maxThreadsPerMultiprocessor = limits.threads,
		.regsPerBlock = limits.registers,
		.regsPerMultiprocessor = limits.registers,
		.warpSize = limits.warp_size,
		.sharedMemPerBlock = 48 << 10,
		.sharedMemPerMultiprocessor = limits.shared_bytes,
		.numSms = 1,
		.sharedMemPerBlockOptin = limits.shared_bytes - limits.block_reserved_bytes,
		.reservedSharedMemPerBlock = limits.block_reserved_bytes,
	};
	const cudaOccDeviceState state = { CACHE_PREFER_NONE, SHAREDMEM_CARVEOUT_MAX_SHARED };
	unsigned int seed = 1;
	int differences = 0;

	for (int i = 0; i < 20000; i++) {
		int threads = 1 + rand_r(&seed) % 1024, registers = rand_r(&seed) % 256;
		int bytes = rand_r(&seed) % device.sharedMemPerBlockOptin >> rand_r(&seed) % 8;
		const cudaOccFuncAttributes kernel = { .maxThreadsPerBlock = 1024,
						       .numRegs = registers,
						       .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
						       .maxDynamicSharedSizeBytes = bytes };
		cudaOccResult result = { 0 };

		differences += cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel,
								       &state, threads, bytes) != 0;

		int busy_threads =
			result.activeBlocksPerMultiprocessor * ((threads + 31) / 32) * 32;

		differences += cuda_occupancy(&limits, threads, registers, bytes) !=
			       (100U * busy_threads + limits.threads / 2) / limits.threads;
	}
	SAME(differences, 0);
}

int main(void)
{
	check_constants();
	check_records();
	check_calls();
#ifdef WITH_NVML
	check_nvml();
#endif
	/* V100, T4, A100, A40, H100 and B200. */
	check_occupancy(0, (struct cuda_limits){ 7, 32, 2048, 32, 65536, 96 << 10, 0 });
	check_occupancy(5, (struct cuda_limits){ 7, 32, 1024, 16, 65536, 64 << 10, 0 });
	check_occupancy(0, (struct cuda_limits){ 8, 32, 2048, 32, 65536, 164 << 10, 1024 });
	check_occupancy(6, (struct cuda_limits){ 8, 32, 1536, 16, 65536, 100 << 10, 1024 });
	check_occupancy(0, (struct cuda_limits){ 9, 32, 2048, 32, 65536, 228 << 10, 1024 });
	check_occupancy(0, (struct cuda_limits){ 10, 32, 2048, 32, 65536, 228 << 10, 1024 });
	printf("%d checks\n", checks);
	return failures > 0;
}
