#include "collect/probe_source.h"

struct source *probe_source_open(const struct source_parts *parts G_GNUC_UNUSED)
{
	return NULL;
}
