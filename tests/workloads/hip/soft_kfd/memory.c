/* memory.c - anonymous mappings, which have the same address on both sides. */
#include <stdlib.h>
#include <sys/mman.h>

#include "soft_kfd.h"

#define DEVICE_ALIGNMENT (2U << 20)

static struct region {
	struct region *next;
	HsaPointerInfo info;
} * regions;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void add_region(HSA_POINTER_TYPE type, uint32_t node, HsaMemFlags flags, void *base,
		       uint64_t size)
{
	static const uint32_t gpus[GPUS_MAX] = { 1, 2, 3, 4, 5, 6, 7, 8 };
	struct region *region = malloc(sizeof(*region));

	if (!region)
		abort();
	region->info = (HsaPointerInfo){ .Type = type,
					 .Node = node,
					 .MemFlags = flags,
					 .CPUAddress = base,
					 .GPUAddress = (uintptr_t)base,
					 .SizeInBytes = size,
					 .NMappedNodes = gpu_count(),
					 .MappedNodes = gpus };
	pthread_mutex_lock(&lock);
	region->next = regions;
	regions = region;
	pthread_mutex_unlock(&lock);
}

static void drop_region(HSA_POINTER_TYPE type, const void *base)
{
	struct region **link = &regions;

	pthread_mutex_lock(&lock);
	while (*link && ((*link)->info.Type != type || (*link)->info.CPUAddress != base))
		link = &(*link)->next;

	struct region *found = *link;

	if (found)
		*link = found->next;
	pthread_mutex_unlock(&lock);
	free(found);
}

HSAKMT_STATUS hsaKmtAllocMemory(HSAuint32 node, HSAuint64 size, HsaMemFlags flags, void **out)
{
	size_t slack = node == CPU_NODE ? 0 : DEVICE_ALIGNMENT;
	char *raw = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (raw == MAP_FAILED)
		return HSAKMT_STATUS_NO_MEMORY;

	size_t head = slack ? -(uintptr_t)raw % DEVICE_ALIGNMENT : 0;

	if (head)
		munmap(raw, head);
	if (slack)
		munmap(raw + head + size, slack - head);
	*out = raw + head;
	/* As the real thunk does: a child that touches a signal or a queue crashes. */
	madvise(*out, size, MADV_DONTFORK);
	add_region(HSA_POINTER_ALLOCATED, node, flags, *out, size);
	return OK;
}

HSAKMT_STATUS hsaKmtFreeMemory(void *base, HSAuint64 size)
{
	drop_region(HSA_POINTER_ALLOCATED, base);
	munmap(base, size);
	return OK;
}

HSAKMT_STATUS hsaKmtRegisterMemoryWithFlags(void *base, HSAuint64 size, HsaMemFlags flags)
{
	add_region(HSA_POINTER_REGISTERED_USER, CPU_NODE, flags, base, size);
	return OK;
}

HSAKMT_STATUS hsaKmtDeregisterMemory(void *base)
{
	drop_region(HSA_POINTER_REGISTERED_USER, base);
	return OK;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPU(void *base, HSAuint64 size, HSAuint64 *device_address)
{
	if (device_address)
		*device_address = (uintptr_t)base;
	return OK;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPUNodes(void *base, HSAuint64 size, HSAuint64 *device_address,
					HsaMemMapFlags flags, HSAuint64 count, HSAuint32 *nodes)
{
	return hsaKmtMapMemoryToGPU(base, size, device_address);
}

HSAKMT_STATUS hsaKmtQueryPointerInfo(const void *address, HsaPointerInfo *info)
{
	pthread_mutex_lock(&lock);

	const struct region *region = regions;

	while (region && (uintptr_t)address - region->info.GPUAddress >= region->info.SizeInBytes)
		region = region->next;
	*info = region ? region->info : (HsaPointerInfo){ .Type = HSA_POINTER_UNKNOWN };
	pthread_mutex_unlock(&lock);
	return region ? OK : HSAKMT_STATUS_ERROR;
}
