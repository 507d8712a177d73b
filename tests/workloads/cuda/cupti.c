/*
 * cupti.c - a stand-in for libcupti, on the stand-in driver.
 *
 * As in the real one, records wait in a buffer until that is full or flushed, and then only if all
 * of its work has ended. $CUPTI_STAND_IN may name one way to differ:
 *
 *   version=N     claims that version
 *   deadly        crashes when it is asked for its version, as 13.2 does if the driver refuses it
 *   taken         has another subscriber
 *   odd-kind      its records are of a kind that nobody asked for
 *   odd-layout    its kernels' records have their fields elsewhere
 *   silent        tells of no call, as of the launches that NVIDIA's libraries make internally
 *   nested        every kernel launches another
 *   dropping      has no room for every second record
 *   hoarding      gives no buffer back but for a forced flush
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

#define ODD_SHIFT_BYTES 24

union record {
	CUpti_Activity any;
	CUpti_ActivityKernel10 kernel;
	CUpti_ActivityMemcpy6 copy;
	CUpti_ActivityMemcpyPtoP4 peer_copy;
	CUpti_ActivityMemset4 fill;
};

struct buffer {
	uint8_t *bytes;
	size_t size, used;
	uint64_t end_ns;
	struct buffer *next;
};

static const char *const call_names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
#include "cupti_call_names.inc"
};

static const char *oddity = "";
static CUpti_CallbackFunc subscriber_callback;
static void *subscriber_data;
static bool is_call_enabled[CUPTI_DRIVER_TRACE_CBID_SIZE], is_context_end_enabled;
static bool is_kind_enabled[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *oldest, *newest;
static size_t record_count, dropped_count;

__attribute__((constructor)) static void read_oddity(void)
{
	oddity = getenv("CUPTI_STAND_IN") ?: "";
}

static bool is_odd(const char *way)
{
	return *oddity && !strcmp(oddity, way);
}

static size_t size_of(CUpti_ActivityKind kind)
{
	return kind == CUPTI_ACTIVITY_KIND_MEMCPY    ? sizeof(CUpti_ActivityMemcpy6)
	       : kind == CUPTI_ACTIVITY_KIND_MEMCPY2 ? sizeof(CUpti_ActivityMemcpyPtoP4)
	       : kind == CUPTI_ACTIVITY_KIND_MEMSET  ? sizeof(CUpti_ActivityMemset4)
						     : sizeof(CUpti_ActivityKernel10);
}

#define COMMON_FIELDS(work)                                                                        \
	.kind = (work)->kind, .start = (work)->start_ns,                                           \
	.end = (work)->start_ns + (work)->duration_ns, .deviceId = (work)->device, .contextId = 1, \
	.streamId = (work)->stream, .correlationId = (work)->correlation, .graphId = (work)->graph

static union record record_of(const struct work *work)
{
	switch (work->kind) {
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return (union record){ .copy = { COMMON_FIELDS(work), .bytes = work->bytes,
						 .copyKind = work->copy_kind } };
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return (union record){ .peer_copy = { COMMON_FIELDS(work), .bytes = work->bytes,
						      .copyKind = work->copy_kind } };
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return (union record){ .fill = { COMMON_FIELDS(work), .bytes = work->bytes } };
	default:
		return (union record){ .kernel = {
					       COMMON_FIELDS(work),
					       .name = work->name,
					       .gridX = work->grid[0],
					       .gridY = work->grid[1],
					       .gridZ = work->grid[2],
					       .blockX = work->block[0],
					       .blockY = work->block[1],
					       .blockZ = work->block[2],
					       .registersPerThread = STAND_IN_REGISTERS,
					       .staticSharedMemory = STAND_IN_STATIC_SHARED_BYTES,
					       .dynamicSharedMemory = work->shared_bytes,
					       .localMemoryPerThread = STAND_IN_LOCAL_BYTES,
				       } };
	}
}

static void blank_unfinished(const struct buffer *buffer)
{
	uint64_t now_ns = stand_in_now_ns();

	for (size_t at = 0; at < buffer->used;) {
		union record *record = (union record *)(buffer->bytes + at);

		/* Every kind has its times in one place. */
		if (record->copy.end > now_ns)
			record->copy.start = record->copy.end = CUPTI_TIMESTAMP_UNKNOWN;
		at += size_of(record->any.kind);
	}
}

static struct buffer *take_buffer(bool must_be_full, bool is_forced)
{
	pthread_mutex_lock(&lock);

	struct buffer *buffer = oldest;

	if (buffer && (is_forced || (buffer->end_ns <= stand_in_now_ns() && !is_odd("hoarding") &&
				     (buffer->next || !must_be_full)))) {
		oldest = buffer->next;
		newest = oldest ? newest : NULL;
	} else {
		buffer = NULL;
	}
	pthread_mutex_unlock(&lock);
	return buffer;
}

static void deliver(bool must_be_full, bool is_forced)
{
	for (struct buffer *buffer; (buffer = take_buffer(must_be_full, is_forced)); free(buffer)) {
		if (is_forced)
			blank_unfinished(buffer);
		complete_buffer(NULL, 0, buffer->bytes, buffer->size, buffer->used);
	}
}

/* True if that took a new buffer. */
static bool append(const union record *record, uint64_t end_ns)
{
	size_t size = size_of(record->any.kind), most_records;
	bool is_new = !newest || newest->size - newest->used < size;

	if (is_new) {
		struct buffer *buffer = calloc(1, sizeof(*buffer));

		if (!buffer)
			abort();
		request_buffer(&buffer->bytes, &buffer->size, &most_records);
		if (!buffer->bytes || (uintptr_t)buffer->bytes % 8)
			abort();
		*(newest ? &newest->next : &oldest) = buffer;
		newest = buffer;
	}
	memcpy(newest->bytes + newest->used, record, size);
	newest->used += size;
	newest->end_ns = newest->end_ns > end_ns ? newest->end_ns : end_ns;
	return is_new;
}

static void on_work(const struct work *work)
{
	union record record = record_of(work);
	uint8_t *bytes = (uint8_t *)&record;
	bool has_filled_one = false;

	if (!is_kind_enabled[work->kind])
		return;
	if (is_odd("odd-kind"))
		record.any.kind = CUPTI_ACTIVITY_KIND_COUNT + 9;
	if (is_odd("odd-layout"))
		memmove(bytes + 4 + ODD_SHIFT_BYTES, bytes + 4,
			sizeof(record.kernel) - 4 - ODD_SHIFT_BYTES);
	pthread_mutex_lock(&lock);
	if (is_odd("nested"))
		append(&(union record){ .kernel.kind = CUPTI_ACTIVITY_KIND_CDP_KERNEL }, 0);
	if (record_count++ % 2 && is_odd("dropping"))
		dropped_count++;
	else
		has_filled_one = append(&record, work->start_ns + work->duration_ns);
	pthread_mutex_unlock(&lock);
	if (has_filled_one)
		deliver(true, false);
}

static void on_call(CUpti_CallbackId id, CUpti_CallbackData *data)
{
	if (is_call_enabled[id] && !is_odd("silent"))
		subscriber_callback(subscriber_data, CUPTI_CB_DOMAIN_DRIVER_API, id, data);
}

static void on_context_end(CUcontext context)
{
	if (is_context_end_enabled)
		subscriber_callback(subscriber_data, CUPTI_CB_DOMAIN_RESOURCE,
				    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
				    &(CUpti_ResourceData){ .context = context });
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
	if (is_odd("deadly"))
		abort();
	*version = strncmp(oddity, "version=", 8) ? CUPTI_API_VERSION : atoi(oddity + 8);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
	*str = result ? "CUPTI_ERROR_UNKNOWN" : "CUPTI_SUCCESS";
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
	*timestamp = stand_in_now_ns();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId)
{
	if (!context)
		return CUPTI_ERROR_INVALID_DEVICE;
	*deviceId = context->device;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API || cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE ||
	    !call_names[cbid])
		return CUPTI_ERROR_INVALID_PARAMETER;
	*name = call_names[cbid];
	return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			   void *userdata)
{
	static const struct tool tool = { on_call, on_work, on_context_end };

	if (subscriber_callback || is_odd("taken"))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	subscriber_callback = callback;
	subscriber_data = userdata;
	*subscriber = (CUpti_SubscriberHandle)&subscriber_callback;
	stand_in_add_tool(&tool);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	memset(is_call_enabled, 0, sizeof(is_call_enabled));
	is_context_end_enabled = false;
	subscriber_callback = NULL;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
				CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
	if (domain == CUPTI_CB_DOMAIN_DRIVER_API && cbid < CUPTI_DRIVER_TRACE_CBID_SIZE)
		is_call_enabled[cbid] = enable;
	else if (domain == CUPTI_CB_DOMAIN_RESOURCE &&
		 cbid == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
		is_context_end_enabled = enable;
	else
		return CUPTI_ERROR_INVALID_PARAMETER;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
					   CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
	request_buffer = funcBufferRequested;
	complete_buffer = funcBufferCompleted;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	is_kind_enabled[kind] = true;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	is_kind_enabled[kind] = false;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	deliver(false, flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
				       CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;

	if (next >= buffer + validBufferSizeBytes)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
	pthread_mutex_lock(&lock);
	*dropped = dropped_count;
	dropped_count = 0;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}
