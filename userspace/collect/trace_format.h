/* trace_format.h - read the format file that tracefs has for each event. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "driver_events.h"

/* The number by which perf_event_open() knows the event, or 0 if the text has none. */
uint32_t trace_format_id(const char *format);

/* False unless there is such a field, and it is a number, a pointer or a __data_loc string. */
bool trace_format_field(const char *format, const char *name, struct field_place *place);
