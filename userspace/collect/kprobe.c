#include "collect/kprobe.h"

#include <errno.h>

#include "collect/tracefs.h"
#include "device/attributes.h"

int kprobe_attach(const char *function, bool is_on_return, int program_fd)
{
	int64_t type = attribute_number("/sys/bus/event_source/devices/kprobe/type");
	struct perf_event_attr attributes = { .type = type,
					      .config = is_on_return,
					      .kprobe_func = (uintptr_t)function };

	return type == NOT_MEASURED ? -ENODEV : perf_event_attach(attributes, program_fd);
}
