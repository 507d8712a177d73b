/* cuda_records.c - report the kernels and transfers of which CUPTI's records tell. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/cuda_tool.h"
#include "agent/lock.h"
#include "agent/sycl_range.h"
#include "base/clock.h"

/* About 1,200 kernels, whose reports take a small part of the ring. */
#define BUFFER_BYTES (256U << 10)
#define ROOM_FOR_BUFFER (AGENT_RING_SIZE / 4)
#define ROOM_PATIENCE_NS (500 * NS_PER_MS)
#define ROOM_PAUSE_US 2000

/* No GPU allows more. They tell whether a record is laid out as expected. */
#define BLOCK_THREADS_MAX 4096
#define REGISTERS_MAX 1024
#define DEVICES_MAX 4096

static const uint32_t kinds[] = { CUPTI_KERNEL, CUPTI_COPY, CUPTI_PEER_COPY, CUPTI_FILL };

/* What all kinds of record tell. */
struct execution {
	uint64_t start, end;
	uint32_t correlation, device, stream;
};

struct agent_shape cuda_shape(const struct cuda_sizes *sizes)
{
	struct agent_shape shape = { 0 };
	uint32_t dimensions = AGENT_MAX_DIMENSIONS;

	while (dimensions > 1 && sizes->grid[dimensions - 1] == 1 &&
	       sizes->block[dimensions - 1] == 1)
		dimensions--;
	shape.global_dimensions = shape.group_dimensions = dimensions;
	for (uint32_t i = 0; i < dimensions; i++) {
		shape.global[i] = (uint64_t)sizes->grid[i] * sizes->block[i];
		shape.group[i] = sizes->block[i];
	}
	return shape;
}

/* clock_lead_ns is how far CUPTI's clock is ahead of ours. */
static void report(struct operation *operation, const struct execution *execution,
		   uint64_t clock_lead_ns)
{
	const struct cuda_device *device = cuda_device_at(execution->device);
	struct cuda_origin origin = { .function = CUDA_UNKNOWN };
	struct device_times times = { 0, execution->start, execution->end };

	if (cuda_origin_settle(execution->correlation, &origin) && origin.ticket.channel) {
		/* CUPTI ties the device's clock to the host's only to within microseconds. */
		times.queued = origin.ticket.call_ns + clock_lead_ns;
		times.queued = times.queued < times.start ? times.queued : times.start;
	} else {
		uint64_t start_ns = execution->start - clock_lead_ns;

		agent_report_origin(&(struct caller){ 0 },
				    start_ns < now_ns() ? start_ns : now_ns(), &origin.ticket);
	}
	operation->runtime = CUDA_RUNTIME;
	operation->device = device->label;
	operation->address = device->address;
	operation->queue = execution->stream;
	operation->name = operation->name ?: origin.function;
	if (!agent_report_late_call(operation, &origin.ticket))
		return;
	HOLD_LOCK_OR_RETURN();
	agent_report_execution(&origin.ticket, &times);
}

static bool is_plausible(const struct cupti_kernel *kernel)
{
	uint64_t threads = 1;

	for (int i = 0; i < AGENT_MAX_DIMENSIONS; i++) {
		if (kernel->grid[i] < 1 || kernel->block[i] < 1 ||
		    (threads *= kernel->block[i]) > BLOCK_THREADS_MAX)
			return false;
	}
	return kernel->device < DEVICES_MAX && kernel->registers <= REGISTERS_MAX &&
	       kernel->static_shared_bytes >= 0 && kernel->dynamic_shared_bytes >= 0;
}

static bool report_kernel(const struct cupti_kernel *kernel, uint64_t clock_lead_ns)
{
	if (!is_plausible(kernel))
		return false;

	const struct cuda_limits *limits = &cuda_device_at(kernel->device)->limits;
	const int32_t *grid = kernel->grid, *block = kernel->block;
	uint32_t shared_bytes =
		(uint32_t)kernel->static_shared_bytes + kernel->dynamic_shared_bytes;
	struct operation launch = {
		.name = kernel->name ?: CUDA_UNKNOWN,
		.shape = cuda_shape(&(struct cuda_sizes){ { grid[0], grid[1], grid[2] },
							  { block[0], block[1], block[2] } }),
	};

	sycl_find_range(kernel, launch.name, &launch.shape, SYCL_ONES_LEFT_OUT);
	if (limits->warp_size)
		launch.resources = (struct agent_resources){
			.wave_size = limits->warp_size,
			.vector_registers = kernel->registers,
			.lds_bytes = shared_bytes,
			.scratch_bytes = kernel->local_bytes,
			.occupancy_pct = cuda_occupancy(limits, block[0] * block[1] * block[2],
							kernel->registers, shared_bytes),
		};
	report(&launch,
	       &(struct execution){ kernel->start, kernel->end, kernel->correlation, kernel->device,
				    kernel->stream },
	       clock_lead_ns);
	return true;
}

static enum agent_direction direction_of(const struct cupti_transfer *transfer)
{
	if (transfer->kind == CUPTI_FILL)
		return AGENT_FILL;
	switch (transfer->copy_kind) {
	case CUPTI_HOST_TO_DEVICE:
	case CUPTI_HOST_TO_ARRAY:
		return AGENT_HOST_TO_DEVICE;
	case CUPTI_DEVICE_TO_HOST:
	case CUPTI_ARRAY_TO_HOST:
		return AGENT_DEVICE_TO_HOST;
	case CUPTI_ARRAY_TO_ARRAY:
	case CUPTI_ARRAY_TO_DEVICE:
	case CUPTI_DEVICE_TO_ARRAY:
	case CUPTI_DEVICE_TO_DEVICE:
	case CUPTI_PEER_TO_PEER:
		return AGENT_DEVICE_TO_DEVICE;
	default:
		return AGENT_SHARED_COPY;
	}
}

static bool report_transfer(const struct cupti_transfer *transfer, uint32_t correlation,
			    uint64_t clock_lead_ns)
{
	if (transfer->device >= DEVICES_MAX || transfer->bytes > AGENT_WEIGHT_MAX)
		return false;
	report(&(struct operation){ .direction = direction_of(transfer), .bytes = transfer->bytes },
	       &(struct execution){ transfer->start, transfer->end, correlation, transfer->device,
				    transfer->stream },
	       clock_lead_ns);
	return true;
}

/* No call of the host's stands for them, and they run while their parents do. */
static void note_child_kernels(void)
{
	static atomic_flag was_noted = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&was_noted))
		cuda_note("Kernels that other kernels launched have no rows.");
}

/* False if it is not understood. room is what is left of its buffer. */
static bool report_record(const void *record, size_t room, uint64_t clock_lead_ns)
{
	const struct cupti_transfer *transfer = record;
	const struct cupti_peer_copy *peer_copy = record;

	switch (transfer->kind) {
	case CUPTI_KERNEL:
		return room >= sizeof(struct cupti_kernel) && report_kernel(record, clock_lead_ns);
	case CUPTI_COPY:
	case CUPTI_FILL:
		return room >= sizeof(*transfer) &&
		       report_transfer(transfer, transfer->correlation, clock_lead_ns);
	case CUPTI_PEER_COPY:
		return room >= sizeof(*peer_copy) &&
		       report_transfer(transfer, peer_copy->correlation, clock_lead_ns);
	case CUPTI_CHILD_KERNEL:
		note_child_kernels();
		return true;
	default:
		return false;
	}
}

/* A thread can be held up between two readings of clocks, so the closest of a few counts. */
static uint64_t measure_clock_lead(void)
{
	uint64_t lead_ns = 0, least_doubt_ns = UINT64_MAX;

	for (int i = 0; i < 3; i++) {
		uint64_t before_ns = now_ns(), theirs_ns = 0;

		cupti.cuptiGetTimestamp(&theirs_ns);

		uint64_t doubt_ns = now_ns() - before_ns;

		if (doubt_ns < least_doubt_ns) {
			least_doubt_ns = doubt_ns;
			lead_ns = theirs_ns - (before_ns + doubt_ns / 2);
		}
	}
	return lead_ns;
}

static void give_up(const char *what, uint32_t number)
{
	cuda_switch_off();
	cuda_note("Later kernels and copies are unseen, since a record of CUPTI's was not "
		  "understood (%s %u): use the libcupti of CUDA 11.8 to 13, with no other tool on "
		  "it.",
		  what, number);
}

static bool lacks_room(void)
{
	HOLD_LOCK_OR_RETURN(false);
	return channel_number() && channel_room() < ROOM_FOR_BUFFER;
}

/*
 * One flush can bring more records than the ring holds. Only a thread that is not the job's waits
 * for the collector, and once that was in vain, not until the collector is back.
 */
static void await_room(void)
{
	static atomic_bool was_in_vain;

	if (cuda_is_jobs_thread())
		return;
	for (uint64_t end_ns = now_ns() + ROOM_PATIENCE_NS; lacks_room();) {
		if (was_in_vain || now_ns() > end_ns) {
			was_in_vain = true;
			return;
		}
		usleep(ROOM_PAUSE_US);
	}
	was_in_vain = false;
}

static void read_buffer(uint8_t *buffer, size_t used)
{
	uint64_t clock_lead_ns = measure_clock_lead();
	void *record = NULL;
	int result;

	while (!(result = cupti.cuptiActivityGetNextRecord(buffer, used, &record))) {
		if (!report_record(record, buffer + used - (uint8_t *)record, clock_lead_ns)) {
			give_up("kind", *(const uint32_t *)record);
			return;
		}
	}
	if (result != CUPTI_NO_MORE_RECORDS)
		give_up("error", result);
}

static void lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
	KEEP_ERRNO;

	*buffer = malloc(BUFFER_BYTES);
	*size = *buffer ? BUFFER_BYTES : 0;
	*most_records = 0;
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer,
			size_t size __attribute__((unused)), size_t used)
{
	size_t dropped = 0;
	KEEP_ERRNO;

	if (cuda_is_on() && used) {
		await_room();
		read_buffer(buffer, used);
	}
	free(buffer);
	if (!cupti.cuptiActivityGetNumDroppedRecords(context, stream, &dropped) && dropped)
		cuda_note("CUPTI had no room for some of its records, so kernels or copies are "
			  "missing: leave more memory free on the GPU and the host.");
}

int cuda_follow_records(void)
{
	int result = cupti.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer);

	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]) && !result; i++)
		result = cupti.cuptiActivityEnable(kinds[i]);
	return result;
}

void cuda_leave_records(void)
{
	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
		cupti.cuptiActivityDisable(kinds[i]);
}
