#include "collect/queue_device.h"

#include <string.h>

#include "device/kfd.h"

/* KFD packs the kind of a mapping, and its GPU, into the offset. */
#define KIND_OF(offset) ((offset) >> 62)
#define GPU_OF(offset) ((offset) >> 46 & 0xffff)
#define KIND_DOORBELLS 3

uint32_t queue_device_id(const char *maps, uint64_t doorbell)
{
	g_autoptr(GRegex) pattern =
		g_regex_new("^([0-9a-f]+)-([0-9a-f]+) \\S+ ([0-9a-f]+) \\S+ \\S+ +/dev/kfd$",
			    G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	for (g_regex_match(pattern, maps, 0, &match); g_match_info_matches(match);
	     g_match_info_next(match, NULL)) {
		g_auto(GStrv) fields = g_match_info_fetch_all(match);
		uint64_t offset = g_ascii_strtoull(fields[3], NULL, 16);

		if (g_ascii_strtoull(fields[1], NULL, 16) <= doorbell &&
		    doorbell < g_ascii_strtoull(fields[2], NULL, 16))
			return KIND_OF(offset) == KIND_DOORBELLS ? GPU_OF(offset) : 0;
	}
	return 0;
}

char *queue_device_address(const char *root, uint32_t gpu_id)
{
	g_autofree char *properties = gpu_id ? kfd_node_properties(root, gpu_id) : NULL;
	int64_t domain = kfd_property(properties, "domain");
	int64_t location = kfd_property(properties, "location_id");

	if (domain < 0 || location < 0)
		return NULL;
	return g_strdup_printf("%04x:%02x:%02x.%x", (unsigned int)domain,
			       (unsigned int)(location >> 8 & 0xff),
			       (unsigned int)(location >> 3 & 0x1f), (unsigned int)(location & 7));
}
