/* ioctls.c - preloaded, it answers the ioctls of amdgpu, i915 and xe from a GPU's answers/. */
#include <amdgpu_drm.h>
#include <errno.h>
#include <i915_drm.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "plants.h"

/* xe's layout, in words of 64 bits. The kernel's header vouches for it wherever that is at hand. */
#define XE_QUERY 0xc0286440
enum {
	QUERY_KIND_AND_SIZE = 1,
	QUERY_ANSWER = 2,
	QUERY_MEMORY_REGIONS = 1
};
enum {
	REGION_WORDS = 11,
	REGION_TOTAL = 1,
	REGION_USED = 2,
	REGION_VRAM = 1
};

#if __has_include(<xe_drm.h>)
#include <xe_drm.h>
_Static_assert(DRM_IOCTL_XE_DEVICE_QUERY == XE_QUERY &&
		       DRM_XE_DEVICE_QUERY_MEM_REGIONS == QUERY_MEMORY_REGIONS &&
		       offsetof(struct drm_xe_device_query, query) == 8 * QUERY_KIND_AND_SIZE &&
		       offsetof(struct drm_xe_device_query, size) == 8 * QUERY_KIND_AND_SIZE + 4 &&
		       offsetof(struct drm_xe_device_query, data) == 8 * QUERY_ANSWER,
	       "xe's query");
_Static_assert(offsetof(struct drm_xe_query_mem_regions, mem_regions) == 8 &&
		       sizeof(struct drm_xe_mem_region) == 8 * REGION_WORDS &&
		       offsetof(struct drm_xe_mem_region, mem_class) == 0 &&
		       offsetof(struct drm_xe_mem_region, total_size) == 8 * REGION_TOTAL &&
		       offsetof(struct drm_xe_mem_region, used) == 8 * REGION_USED &&
		       (int)DRM_XE_MEM_REGION_CLASS_VRAM == REGION_VRAM,
	       "xe's regions");
#endif

#define TILES_MAX 4
#define SYSTEM_BYTES (UINT64_C(512) << 30)

struct tiles {
	unsigned int count;
	uint64_t total[TILES_MAX], used[TILES_MAX];
};

static int answer_text(unsigned int gpu, const char *name, char text[PLANT_BYTES])
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/dev/char/%u:%u/device/answers/%s", DRM_NODE_MAJOR, gpu,
		 name);

	int code = plant_read(path, text);

	return code == -ENOENT ? -EINVAL : code;
}

static int answer_number(unsigned int gpu, const char *name, uint64_t *number)
{
	char text[PLANT_BYTES] = "";
	int code = answer_text(gpu, name, text);

	*number = strtoull(text, NULL, 0);
	return code;
}

/* "TOTAL USED" for each tile. */
static int answer_tiles(unsigned int gpu, struct tiles *tiles)
{
	char text[PLANT_BYTES] = "", *rest = text;
	int code = answer_text(gpu, "memory", text);

	*tiles = (struct tiles){ 0 };
	while (tiles->count < TILES_MAX && (tiles->total[tiles->count] = strtoull(rest, &rest, 0)))
		tiles->used[tiles->count++] = strtoull(rest, &rest, 0);
	return code;
}

static void copy_field(char *field, __kernel_size_t *room, const char *text)
{
	for (size_t i = 0; field && i < *room && text[i]; i++)
		field[i] = text[i];
	*room = strlen(text);
}

static int answer_version(const char *driver, struct drm_version *version)
{
	version->version_major = strcmp(driver, "amdgpu") != 0 ? 1 : 3;
	copy_field(version->name, &version->name_len, driver);
	copy_field(version->date, &version->date_len, "0");
	copy_field(version->desc, &version->desc_len, "stand-in");
	return 0;
}

static const char *sensor_name(unsigned int type)
{
	switch (type) {
	case AMDGPU_INFO_SENSOR_GPU_LOAD:
		return "load_percent";
	case AMDGPU_INFO_SENSOR_GFX_SCLK:
		return "clock_mhz";
	case AMDGPU_INFO_SENSOR_GPU_AVG_POWER:
		return "power_w";
	default:
		return "other_sensor";
	}
}

static int answer_amdgpu(unsigned int gpu, const struct drm_amdgpu_info *request)
{
	union {
		uint64_t number;
		struct drm_amdgpu_info_device device;
		struct drm_amdgpu_memory_info memory;
	} answer;
	struct tiles tiles;
	uint64_t model;
	int code = 0;

	memset(&answer, 0, sizeof(answer));
	if (request->query == AMDGPU_INFO_ACCEL_WORKING) {
		code = answer_number(gpu, "is_working", &answer.number);
	} else if (request->query == AMDGPU_INFO_DEV_INFO) {
		code = answer_number(gpu, "../device", &model);
		answer.device.device_id = model;
		answer.device.pci_rev = 1;
		answer.device.family = AMDGPU_FAMILY_AI;
	} else if (request->query == AMDGPU_INFO_SENSOR) {
		code = answer_number(gpu, sensor_name(request->sensor_info.type), &answer.number);
	} else if (request->query == AMDGPU_INFO_MEMORY) {
		code = answer_tiles(gpu, &tiles);
		answer.memory.vram.total_heap_size = tiles.total[0];
		answer.memory.vram.heap_usage = tiles.used[0];
		answer.memory.gtt.total_heap_size = SYSTEM_BYTES;
	} else if (request->query == AMDGPU_INFO_VRAM_USAGE) {
		code = answer_tiles(gpu, &tiles);
		answer.number = tiles.used[0];
	} else if (request->query != AMDGPU_INFO_READ_MMR_REG) {
		code = -EINVAL;
	}
	if (!code)
		memcpy((void *)(uintptr_t)request->return_pointer, &answer,
		       request->return_size < sizeof(answer) ? request->return_size
							     : sizeof(answer));
	return code;
}

/* An item's error is its length. */
static int answer_i915_item(unsigned int gpu, const struct drm_i915_query_item *item)
{
	struct drm_i915_query_memory_regions *answer = (void *)(uintptr_t)item->data_ptr;
	struct tiles tiles;
	int code = answer_tiles(gpu, &tiles);
	int length = (int)(sizeof(*answer) + (1 + tiles.count) * sizeof(*answer->regions));

	if (code || item->query_id != DRM_I915_QUERY_MEMORY_REGIONS || item->flags)
		return code ? code : -EINVAL;
	if (!item->length)
		return length;
	if (item->length < length || answer->num_regions || answer->rsvd[0])
		return -EINVAL;
	answer->num_regions = 1 + tiles.count;
	answer->regions[0] = (struct drm_i915_memory_region_info){
		.region = { I915_MEMORY_CLASS_SYSTEM, 0 },
		.probed_size = SYSTEM_BYTES,
		.unallocated_size = SYSTEM_BYTES,
	};
	for (unsigned int i = 0; i < tiles.count; i++)
		answer->regions[1 + i] = (struct drm_i915_memory_region_info){
			.region = { I915_MEMORY_CLASS_DEVICE, i },
			.probed_size = tiles.total[i],
			.unallocated_size = tiles.total[i] - tiles.used[i],
		};
	return length;
}

static int answer_i915(unsigned int gpu, const struct drm_i915_query *query)
{
	struct drm_i915_query_item *items = (void *)(uintptr_t)query->items_ptr;

	for (unsigned int i = 0; i < query->num_items && !query->flags; i++)
		items[i].length = answer_i915_item(gpu, &items[i]);
	return query->flags ? -EINVAL : 0;
}

static int answer_xe(unsigned int gpu, uint64_t *query)
{
	uint64_t *answer = (void *)(uintptr_t)query[QUERY_ANSWER];
	uint64_t given_size = query[QUERY_KIND_AND_SIZE] >> 32;
	struct tiles tiles;
	int code = answer_tiles(gpu, &tiles);
	uint64_t size = 8 * (1 + (1 + tiles.count) * REGION_WORDS);

	if (code || query[0] || (uint32_t)query[QUERY_KIND_AND_SIZE] != QUERY_MEMORY_REGIONS ||
	    (given_size && given_size != size))
		return code ? code : -EINVAL;
	query[QUERY_KIND_AND_SIZE] |= size << 32;
	if (!given_size)
		return 0;
	memset(answer, 0, size);
	answer[0] = 1 + tiles.count;
	answer[1 + REGION_TOTAL] = answer[1 + REGION_USED] = SYSTEM_BYTES;
	for (unsigned int i = 0; i < tiles.count; i++) {
		uint64_t *region = answer + 1 + (1 + i) * REGION_WORDS;

		region[0] = REGION_VRAM | (i + 1) << 16;
		region[REGION_TOTAL] = tiles.total[i];
		region[REGION_USED] = tiles.used[i];
	}
	return 0;
}

static int answer(unsigned int gpu, uint32_t request, void *argument)
{
	char driver[PLANT_BYTES];
	int code = answer_text(gpu, "version", driver);

	if (code)
		return code;
	if (request == DRM_IOCTL_VERSION)
		return answer_version(driver, argument);
	if (request == DRM_IOCTL_AMDGPU_INFO && !strcmp(driver, "amdgpu"))
		return answer_amdgpu(gpu, argument);
	if (request == DRM_IOCTL_I915_QUERY && !strcmp(driver, "i915"))
		return answer_i915(gpu, argument);
	if (request == XE_QUERY && !strcmp(driver, "xe"))
		return answer_xe(gpu, argument);
	return -EINVAL;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	struct stat node;

	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);

	if (_IOC_TYPE(request) != DRM_IOCTL_BASE || fstat(fd, &node) ||
	    major(node.st_rdev) != DRM_NODE_MAJOR)
		return syscall(SYS_ioctl, fd, request, argument);
	errno = -answer(minor(node.st_rdev), request, argument);
	return errno ? -1 : 0;
}
