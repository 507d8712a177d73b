/* topology.c - the nodes, their memories, caches and links. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "soft_kfd.h"

#define FIRST_BUS 3
#define FAMILY_AI 141
#define GIB (UINT64_C(1) << 30)

uint32_t gpu_count(void)
{
	const char *text = getenv("SOFT_KFD_GPUS");
	long count = text ? strtol(text, NULL, 10) : 1;

	return count >= 1 && count <= GPUS_MAX ? count : 1;
}

HSAKMT_STATUS hsaKmtGetVersion(HsaVersionInfo *version)
{
	*version = (HsaVersionInfo){ 1, 11 };
	return OK;
}

HSAKMT_STATUS hsaKmtAcquireSystemProperties(HsaSystemProperties *properties)
{
	*properties = (HsaSystemProperties){ .NumNodes = 1 + gpu_count() };
	return OK;
}

static HsaNodeProperties describe_cpu(void)
{
	return (HsaNodeProperties){ .NumCPUCores = sysconf(_SC_NPROCESSORS_ONLN),
				    .NumMemoryBanks = 1,
				    .NumCaches = 1,
				    .NumIOLinks = gpu_count() };
}

static HsaNodeProperties describe_gpu(uint32_t node)
{
	return (HsaNodeProperties){
		.NumFComputeCores = 32,
		.NumSIMDPerCU = 4,
		.NumCUPerArray = 8,
		.NumArrays = 1,
		.NumShaderBanks = 1,
		.MaxWavesPerSIMD = 8,
		.WaveFrontSize = 64,
		.MaxSlotsScratchCU = 32,
		.LDSSizeInKB = 64,
		.NumMemoryBanks = 4,
		.NumCaches = 1,
		.NumIOLinks = 1,
		.NumCpQueues = 24,
		.NumSdmaEngines = getenv("SOFT_KFD_NO_DMA") ? 0 : 2,
		.NumGws = getenv("SOFT_KFD_COOPERATIVE") ? 64 : 0,
		.EngineId.ui32 = { .Major = 9, .Minor = 0, .Stepping = 10 },
		.Capability.ui32 = { .DoorbellType = 2, .SRAM_EDCSupport = 1 },
		.VendorId = 0x1002,
		.DeviceId = 0x740f,
		.LocationId = (FIRST_BUS + node - 1) << 8,
		.MaxEngineClockMhzFCompute = 1700,
#ifdef STATIC_THUNK
		.NumXcc = 1,
		.FamilyID = FAMILY_AI, /* without it, HIP crashes in a query about images */
#endif
	};
}

HSAKMT_STATUS hsaKmtGetNodeProperties(HSAuint32 node, HsaNodeProperties *properties)
{
	const char *name = node == CPU_NODE ? "Soft CPU" : "Soft GPU";

	*properties = node == CPU_NODE ? describe_cpu() : describe_gpu(node);
	for (int i = 0; name[i]; i++)
		properties->MarketingName[i] = (unsigned char)name[i];
	return OK;
}

HSAKMT_STATUS hsaKmtGetNodeMemoryProperties(HSAuint32 node, HSAuint32 count,
					    HsaMemoryProperties *properties)
{
	static uint32_t flush_registers[1024];
	const HsaMemoryProperties cpu[] = { { .HeapType = HSA_HEAPTYPE_SYSTEM,
					      .SizeInBytes = 16 * GIB } };
	const HsaMemoryProperties gpu[] = {
		{ .HeapType = HSA_HEAPTYPE_FRAME_BUFFER_PUBLIC,
		  .SizeInBytes = 8 * GIB,
		  .Width = 4096,
		  .MemoryClockMax = 1600 },
		{ .HeapType = HSA_HEAPTYPE_GPU_LDS,
		  .SizeInBytes = 64 << 10,
		  .VirtualBaseAddress = UINT64_C(1) << 48 },
		{ .HeapType = HSA_HEAPTYPE_GPU_SCRATCH,
		  .SizeInBytes = 4 * GIB,
		  .VirtualBaseAddress = UINT64_C(2) << 48 },
		{ .HeapType = HSA_HEAPTYPE_MMIO_REMAP,
		  .SizeInBytes = sizeof(flush_registers),
		  .VirtualBaseAddress = (uintptr_t)flush_registers },
	};

	memcpy(properties, node == CPU_NODE ? cpu : gpu, count * sizeof(*properties));
	return OK;
}

HSAKMT_STATUS hsaKmtGetNodeCacheProperties(HSAuint32 node, HSAuint32 processor, HSAuint32 count,
					   HsaCacheProperties *properties)
{
	*properties = (HsaCacheProperties){
		.CacheLevel = 1,
		.CacheSize = 16,
		.CacheLineSize = 64,
		.CacheType.ui32 = { .Data = 1, .CPU = node == CPU_NODE, .HSACU = node != CPU_NODE }
	};
	return OK;
}

HSAKMT_STATUS hsaKmtGetNodeIoLinkProperties(HSAuint32 node, HSAuint32 count,
					    HsaIoLinkProperties *properties)
{
	for (uint32_t i = 0; i < count; i++)
		properties[i] =
			(HsaIoLinkProperties){ .IoLinkType = HSA_IOLINKTYPE_PCIEXPRESS,
					       .NodeFrom = node,
					       .NodeTo = node == CPU_NODE ? 1 + i : CPU_NODE,
					       .Weight = 20 };
	return OK;
}
