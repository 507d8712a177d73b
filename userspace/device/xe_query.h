/* xe_query.h - the part of xe's stable ioctl interface that is used. libdrm has no xe_drm.h. */
#pragma once

#include <drm.h>
#include <stdint.h>

#define XE_QUERY_MEMORY_REGIONS 1
#define XE_MEMORY_CLASS_VRAM 1

struct xe_query {
	uint64_t extensions;
	uint32_t kind;
	uint32_t size; /* 0 asks for the size of the answer */
	uint64_t answer;
	uint64_t reserved[2];
};

#define XE_IOCTL_QUERY DRM_IOWR(DRM_COMMAND_BASE, struct xe_query)

struct xe_region {
	uint16_t memory_class, instance;
	uint32_t page_bytes;
	uint64_t total_bytes, used_bytes;
	uint64_t visible_bytes, visible_used_bytes;
	uint64_t reserved[6];
};

struct xe_regions {
	uint32_t count, padding;
	struct xe_region regions[];
};
