/* rocprof_csv.h - the lines of rocprof's and rocprofv3's files. What is not known stays empty. */
#pragma once

#include <stdio.h>

#include "analyze/gpu_dispatches.h"

/* Of `rocprof --stats` as of ROCm 5.4 to 6, and of `rocprofv3 --kernel-trace --stats` as of 7. */
enum rocprof_version {
	ROCPROF_V1,
	ROCPROF_V3,
};

/* Writes a trace, and gathers its statistics. */
struct rocprof_trace;

struct rocprof_trace *rocprof_trace_new(struct profile *profile, enum rocprof_version version);
void rocprof_trace_free(struct rocprof_trace *trace);

typedef struct rocprof_trace owned_rocprof_trace;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_rocprof_trace, rocprof_trace_free)

/* In this order. The second is a dispatch_visitor, and the third a file_filler. */
void rocprof_trace_begin(struct rocprof_trace *trace, FILE *out);
void rocprof_trace_add(void *context, const struct dispatch *dispatch);
void rocprof_trace_write_statistics(const void *subject, FILE *out);
