/* hsa_copies.c - the copies that ROCr makes for the program, mostly on DMA engines. */
#include "agent/hsa_work.h"
#include "agent/lock.h"
#include "base/clock.h"

struct copy {
	struct caller caller;
	struct operation operation; /* without a runtime if it is not to be reported */
	struct hsa_work *work;
	uint64_t call_ns;
};

static bool is_profiling;

static void follow(struct copy *copy, const struct hsa_device *device, uint64_t signal)
{
	HOLD_LOCK_OR_RETURN();
	copy->work = hsa_work_follow(HSA_WORK_COPY,
				     (struct hsa_route){ copy->operation.runtime, device }, NULL, 0,
				     &signal);
}

/* A copy of no bytes never completes its signal. */
static struct copy begin(struct caller caller, const struct hsa_device *device,
			 struct operation operation, uint64_t signal)
{
	KEEP_ERRNO;
	struct copy copy = { .caller = caller, .operation = operation, .call_ns = now_ns() };

	if (!device || !operation.bytes || !(copy.operation.runtime = hsa_runtime_of(&caller)))
		return copy;
	copy.operation.device = device->label;
	copy.operation.address = device->address;
	if (!__atomic_load_n(&is_profiling, __ATOMIC_ACQUIRE)) {
		hsa_prepare_for_exit();
		__atomic_store_n(&is_profiling, !hsa_next.amd_profiling_async_copy_enable(true),
				 __ATOMIC_RELEASE);
	}
	if (signal)
		follow(&copy, device, signal);
	return copy;
}

/* One end of a linear copy. */
struct place {
	const void *address;
	uint64_t agent;
};

static bool is_in_host(const void *address)
{
	KEEP_ERRNO;
	struct rocr_pointer pointer = { .size = sizeof(pointer) };

	if (hsa_next.amd_pointer_info(address, &pointer, NULL, NULL, NULL))
		return false;
	return pointer.type == ROCR_POINTER_PINNED ||
	       (pointer.type == ROCR_POINTER_ALLOCATED && pointer.owner &&
		!hsa_device_of_agent(pointer.owner));
}

/* OpenMP's runtime, for one, names the GPU for both ends of every copy. */
static enum agent_direction direction_of(struct place to, struct place from)
{
	if (!hsa_device_of_agent(from.agent))
		return AGENT_HOST_TO_DEVICE;
	if (!hsa_device_of_agent(to.agent))
		return AGENT_DEVICE_TO_HOST;
	if (is_in_host(from.address))
		return AGENT_HOST_TO_DEVICE;
	return is_in_host(to.address) ? AGENT_DEVICE_TO_HOST : AGENT_DEVICE_TO_DEVICE;
}

/* Between two GPUs, the source does the work. */
static struct copy begin_linear(struct caller caller, const char *call, struct place to,
				struct place from, size_t bytes, uint64_t signal)
{
	struct operation operation = { .name = call,
				       .direction = direction_of(to, from),
				       .bytes = bytes };

	return begin(caller, hsa_device_of_agent(from.agent) ?: hsa_device_of_agent(to.agent),
		     operation, signal);
}

static int end(const struct copy *copy, int status)
{
	KEEP_ERRNO;
	struct ticket ticket;
	bool has_ticket = false;

	if (!copy->operation.runtime)
		return status;
	if (status == ROCR_SUCCESS)
		has_ticket =
			agent_report_call(&copy->operation, &copy->caller, copy->call_ns, &ticket);
	/* HIP then copies with a kernel, so the program's call has not failed. */
	else if (strcmp(copy->operation.runtime, HSA_HIP_RUNTIME) != 0)
		agent_report_failed_call(&copy->operation, &copy->caller, copy->call_ns);
	HOLD_LOCK_OR_RETURN(status);
	if (copy->work && status == ROCR_SUCCESS)
		hsa_work_give_ticket(copy->work, has_ticket ? &ticket : NULL);
	else if (copy->work)
		hsa_work_cancel(copy->work);
	return status;
}

static int copy_linear(void *to, uint64_t to_agent, const void *from, uint64_t from_agent,
		       size_t bytes, uint32_t wait_count, const void *waits, uint64_t signal)
{
	struct copy copy =
		begin_linear(CALLER(), "hsa_amd_memory_async_copy", (struct place){ to, to_agent },
			     (struct place){ from, from_agent }, bytes, signal);

	return end(&copy, hsa_next.amd_memory_async_copy(to, to_agent, from, from_agent, bytes,
							 wait_count, waits, signal));
}

static int copy_on_engine(void *to, uint64_t to_agent, const void *from, uint64_t from_agent,
			  size_t bytes, uint32_t wait_count, const void *waits, uint64_t signal,
			  int engine, bool is_forced)
{
	struct copy copy = begin_linear(CALLER(), "hsa_amd_memory_async_copy_on_engine",
					(struct place){ to, to_agent },
					(struct place){ from, from_agent }, bytes, signal);

	return end(&copy, hsa_next.amd_memory_async_copy_on_engine(to, to_agent, from, from_agent,
								   bytes, wait_count, waits, signal,
								   engine, is_forced));
}

static int copy_rectangle(const void *to, const void *to_offset, const void *from,
			  const void *from_offset, const struct rocr_range *range, uint64_t agent,
			  int direction, uint32_t wait_count, const void *waits, uint64_t signal)
{
	struct operation operation = {
		.name = "hsa_amd_memory_async_copy_rect",
		.direction = direction == ROCR_HOST_TO_DEVICE	? AGENT_HOST_TO_DEVICE
			     : direction == ROCR_DEVICE_TO_HOST ? AGENT_DEVICE_TO_HOST
								: AGENT_DEVICE_TO_DEVICE,
		.bytes = range ? (uint64_t)range->x * range->y * range->z : 0,
	};
	struct copy copy = begin(CALLER(), hsa_device_of_agent(agent), operation, signal);

	return end(&copy, hsa_next.amd_memory_async_copy_rect(to, to_offset, from, from_offset,
							      range, agent, direction, wait_count,
							      waits, signal));
}

static int keep_profiling(bool is_enabled __attribute__((unused)))
{
	return hsa_next.amd_profiling_async_copy_enable(true);
}

void hsa_hook_copies(struct hsa_functions *hooks)
{
	is_profiling = false;
	hooks->amd_memory_async_copy = copy_linear;
	hooks->amd_memory_async_copy_on_engine = copy_on_engine;
	hooks->amd_memory_async_copy_rect = copy_rectangle;
	hooks->amd_profiling_async_copy_enable = keep_profiling;
}
