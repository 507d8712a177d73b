#include "collect/perf_buffer.h"

#include <string.h>

uint64_t perf_buffer_drain(struct perf_event_mmap_page *control, perf_record_visitor *visit,
			   void *context)
{
	const char *data = (const char *)control + control->data_offset;
	uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
	uint64_t start = control->data_tail;
	uint64_t whole[(UINT16_MAX + 1) / sizeof(uint64_t)];

	if (head == start)
		return control->data_size;
	for (uint64_t tail = start; tail < head;) {
		size_t offset = tail % control->data_size, to_end = control->data_size - offset;
		const struct perf_event_header *record = (const void *)(data + offset);

		if (record->size > to_end) {
			memcpy(mempcpy(whole, record, to_end), data, record->size - to_end);
			record = (const void *)whole;
		}
		visit(context, record);
		tail += record->size;
	}

	uint64_t used = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) - start;

	__atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
	return control->data_size - used;
}
