#include "collect/device_source.h"

struct source *device_source_open(const struct source_parts *parts G_GNUC_UNUSED)
{
	return NULL;
}
