/* buffers.h - report memory on a device, for a runtime that keeps no list of it. Takes the lock. */
#pragma once

#include "agent/walk.h"

void buffer_report(const void *handle, uint64_t bytes, const struct caller *caller);
/* Before the call that frees it: afterwards the handle may be another thread's new buffer. */
void buffer_report_release(const void *handle);
