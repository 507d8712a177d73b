/* status.h - numbers from this thread's /proc status, without the C library. */
#pragma once

#include <stdint.h>

/* label is as "\nVmHWM:". Negative if the line, or /proc, is missing. */
int64_t status_number(const char *label);
