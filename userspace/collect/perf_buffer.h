/* perf_buffer.h - read the records in a perf event's ring. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

struct lost_record {
	struct perf_event_header header;
	uint64_t id, count;
};

/* record is in one piece, and lasts for the call. */
typedef void perf_record_visitor(void *context, const struct perf_event_header *record);

/* Returns the least room that the ring had meanwhile. */
uint64_t perf_buffer_drain(struct perf_event_mmap_page *control, perf_record_visitor *visit,
			   void *context);

/* For an event whose sample_type is PERF_SAMPLE_TIME alone, with sample_id_all. */
static inline uint64_t perf_record_time(const struct perf_event_header *record)
{
	return *(const uint64_t *)((const char *)record + record->size - sizeof(uint64_t));
}
