/*
 * client.c - a job's own profiler, as torch.profiler is. It counts kernels from start_profiler(),
 * and aborts if CUPTI refuses it or hands it a buffer that is not its own.
 */
#include <cupti.h>
#include <stdlib.h>

static _Alignas(8) uint8_t own_buffer[1 << 16];
static int kernel_count;

void start_profiler(void);
int stop_profiler(void);

static void check(CUptiResult result)
{
	if (result != CUPTI_SUCCESS)
		abort();
}

static void ignore_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *details)
{
}

static void lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
	*buffer = own_buffer;
	*size = sizeof(own_buffer);
	*most_records = 0;
}

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	if (buffer != own_buffer)
		abort();
	for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);)
		kernel_count++;
}

void start_profiler(void)
{
	CUpti_SubscriberHandle subscriber;

	check(cuptiSubscribe(&subscriber, ignore_call, NULL));
	check(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
	check(cuptiActivityRegisterCallbacks(lend, take));
}

int stop_profiler(void)
{
	check(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	return kernel_count;
}
