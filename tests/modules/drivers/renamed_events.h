/* SPDX-License-Identifier: GPL-2.0-or-later */
/* renamed_events.h - the scheduler's events, with the names and fields that Linux 6.17 gave them.
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM gpu_scheduler

#if !defined(RENAMED_EVENTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define RENAMED_EVENTS_H

#include <linux/tracepoint.h>

/* clang-format off */
/* __assign_str() has changed its arguments over time, so the strings are copied by hand. */
DECLARE_EVENT_CLASS(renamed_job,
	TP_PROTO(const char *ring, const char *device, struct dma_fence *finished),
	TP_ARGS(ring, device, finished),
	TP_STRUCT__entry(
		__dynamic_array(char, name, strlen(ring) + 1)
		__field(u32, job_count)
		__field(int, hw_job_count)
		__dynamic_array(char, dev, strlen(device) + 1)
		__field(u64, fence_context)
		__field(u64, fence_seqno)
		__field(u64, client_id)),
	TP_fast_assign(
		memcpy(__get_str(name), ring, strlen(ring) + 1);
		memcpy(__get_str(dev), device, strlen(device) + 1);
		__entry->job_count = __entry->hw_job_count = __entry->client_id = 0;
		__entry->fence_context = finished->context;
		__entry->fence_seqno = finished->seqno;),
	TP_printk("%s %s %llu:%llu", __get_str(dev), __get_str(name), __entry->fence_context,
		  __entry->fence_seqno));

DEFINE_EVENT(renamed_job, drm_sched_job_queue,
	TP_PROTO(const char *ring, const char *device, struct dma_fence *finished),
	TP_ARGS(ring, device, finished));

DEFINE_EVENT(renamed_job, drm_sched_job_run,
	TP_PROTO(const char *ring, const char *device, struct dma_fence *finished),
	TP_ARGS(ring, device, finished));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE renamed_events
#include <trace/define_trace.h>
