#include "collect/driver_source.h"

struct source *driver_source_open(const struct source_parts *parts G_GNUC_UNUSED)
{
	return NULL;
}
