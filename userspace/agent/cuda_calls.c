/* cuda_calls.c - follow the calls of the driver. The runtime's pass through these too. */
#include <fnmatch.h>

#include "agent/cuda_tool.h"
#include "base/clock.h"

#define CALL_IDS_MAX 2048

/* Those that may start work come first, and launches first of all. */
enum role {
	ROLE_NONE,
	ROLE_LAUNCH,
	ROLE_CONFIGURED_LAUNCH,
	ROLE_OTHER_LAUNCH,
	ROLE_GRAPH_LAUNCH,
	ROLE_TRANSFER,
	ROLE_BLOCKING_COPY,
	ROLE_WAIT,
	ROLE_ALLOCATE,
	ROLE_ALLOCATE_PITCHED,
	ROLE_RELEASE,
	ROLE_BEGIN_CAPTURE,
	ROLE_END_CAPTURE,
	ROLE_END_CONTEXT,
	ROLE_PREPARE,
};

/*
 * The first that matches counts. Calls are found by name, so that the variants for other streams
 * and of later versions need no list. Where parameters are read, the name is exact.
 */
static const struct {
	const char *pattern;
	enum role role;
} rules[] = {
	{ "cuLaunchKernel?(_ptsz)", ROLE_LAUNCH },
	{ "cuLaunchCooperativeKernel?(_ptsz)", ROLE_LAUNCH },
	{ "cuLaunchKernelEx?(_ptsz)", ROLE_CONFIGURED_LAUNCH },
	{ "cuLaunch?(Grid*|*Kernel*)", ROLE_OTHER_LAUNCH },
	{ "cuGraphLaunch*", ROLE_GRAPH_LAUNCH },
	{ "cuMemcpy*Async*", ROLE_TRANSFER },
	{ "cuMemcpy*", ROLE_BLOCKING_COPY },
	{ "cuMemset*", ROLE_TRANSFER },
	{ "cu@(Ctx|Stream|Event)Synchronize*", ROLE_WAIT },
	{ "cuMem@(Alloc_v2|AllocManaged|Create)", ROLE_ALLOCATE },
	{ "cuMemAlloc?(FromPool)Async?(_ptsz)", ROLE_ALLOCATE },
	{ "cuMemAllocPitch_v2", ROLE_ALLOCATE_PITCHED },
	{ "cuMem@(Free_v2|FreeAsync?(_ptsz)|Release)", ROLE_RELEASE },
	{ "cuStreamBeginCapture*", ROLE_BEGIN_CAPTURE },
	{ "cuStreamEndCapture*", ROLE_END_CAPTURE },
	{ "cu@(CtxDestroy|DevicePrimaryCtxReset)*", ROLE_END_CONTEXT },
	{ "cu@(CtxCreate|DevicePrimaryCtxRetain|ModuleLoad|LibraryLoad)*", ROLE_PREPARE },
};

static struct {
	const char *name;
	enum role role;
} functions[CALL_IDS_MAX];

/* While a stream is captured, a launch may only be adding to a graph. */
static atomic_int open_captures;
static __thread bool has_called;

bool cuda_is_jobs_thread(void)
{
	return has_called;
}

static enum role role_of(const char *name)
{
	for (size_t i = 0; i < sizeof(rules) / sizeof(rules[0]); i++)
		if (!fnmatch(rules[i].pattern, name, FNM_EXTMATCH))
			return rules[i].role;
	return ROLE_NONE;
}

/* CUPTI knows the names of calls that it no longer follows, so only all of them failing counts. */
int cuda_follow_calls(void *subscriber)
{
	bool follows_launches = false;
	int last_refusal = -1;

	for (uint32_t id = 1; id < CALL_IDS_MAX; id++) {
		const char *name = NULL;

		if (cupti.cuptiGetCallbackName(CUPTI_OF_DRIVER, id, &name) || !name ||
		    !(functions[id].role = role_of(name)))
			continue;
		functions[id].name = name;

		int result = cupti.cuptiEnableCallback(true, subscriber, CUPTI_OF_DRIVER, id);

		last_refusal = result ?: last_refusal;
		follows_launches |= !result && functions[id].role == ROLE_LAUNCH;
	}
	if (!follows_launches)
		return last_refusal;
	return cupti.cuptiEnableCallback(true, subscriber, CUPTI_OF_RESOURCES, CUPTI_CONTEXT_ENDS);
}

/* Its record can come before the call returns. */
static void keep_origin(uint32_t id, const struct cupti_call *call, const struct caller *caller)
{
	struct cuda_origin origin = { .function = functions[id].name };
	bool is_launch = functions[id].role <= ROLE_GRAPH_LAUNCH;

	agent_report_origin(caller, *call->own_word, &origin.ticket);
	cuda_origin_keep(call->correlation, &origin, is_launch && !open_captures);
}

static void enter(uint32_t id, const struct cupti_call *call, const struct caller *caller)
{
	enum role role = functions[id].role;

	has_called = true;
	if (role == ROLE_PREPARE) {
		agent_warm_up(caller);
		return;
	}
	if (call->context)
		cuda_devices_describe();
	*call->own_word = now_ns();
	if (role <= ROLE_BLOCKING_COPY)
		keep_origin(id, call, caller);
	/* By its exit, another thread may have been given the address. */
	else if (role == ROLE_RELEASE)
		cuda_memory_release(((const struct cuda_release *)call->parameters)->address);
	else if (role == ROLE_END_CONTEXT)
		cupti.cuptiActivityFlushAll(0);
}

static enum agent_direction direction_of(const char *function)
{
	if (strstr(function, "Memset"))
		return AGENT_FILL;
	if (strstr(function, "Hto"))
		return AGENT_HOST_TO_DEVICE;
	if (strstr(function, "toH"))
		return AGENT_DEVICE_TO_HOST;
	return strstr(function, "to") || strstr(function, "Peer") ? AGENT_DEVICE_TO_DEVICE
								  : AGENT_SHARED_COPY;
}

static const struct cuda_sizes *sizes_of(enum role role, const void *parameters)
{
	if (role == ROLE_LAUNCH)
		return &((const struct cuda_launch *)parameters)->sizes;
	if (role == ROLE_CONFIGURED_LAUNCH)
		return ((const struct cuda_configured_launch *)parameters)->sizes;
	return NULL;
}

static void report_failure(uint32_t id, const struct cupti_call *call, const struct caller *caller)
{
	const struct cuda_device *device = cuda_device_of(call->context);
	const struct cuda_sizes *sizes = sizes_of(functions[id].role, call->parameters);
	struct operation operation = { .runtime = CUDA_RUNTIME,
				       .device = device->label,
				       .address = device->address,
				       .name = functions[id].name };
	struct cuda_origin unused;

	cuda_origin_settle(call->correlation, &unused);
	if (functions[id].role >= ROLE_TRANSFER)
		operation.direction = direction_of(operation.name);
	if (sizes) {
		operation.shape = cuda_shape(sizes);
		operation.name =
			(*call->result == CUDA_BAD_HANDLE ? NULL : call->kernel) ?: CUDA_UNKNOWN;
	}
	agent_report_failed_call(&operation, caller, *call->own_word);
}

static void report_allocation(enum role role, const struct cupti_call *call,
			      const struct caller *caller)
{
	const struct cuda_allocation *plain = call->parameters;
	const struct cuda_pitched_allocation *pitched = call->parameters;

	cuda_memory_add(call->context, *plain->address,
			role == ROLE_ALLOCATE ? plain->bytes : *pitched->pitch * pitched->height,
			caller);
}

static void end_capture(void)
{
	for (int count = open_captures; count;)
		if (atomic_compare_exchange_weak(&open_captures, &count, count - 1))
			return;
}

static void leave(uint32_t id, const struct cupti_call *call, const struct caller *caller)
{
	enum role role = functions[id].role;
	bool has_failed = *call->result;

	if (has_failed && role <= ROLE_BLOCKING_COPY)
		report_failure(id, call, caller);
	else if (role == ROLE_WAIT || role == ROLE_BLOCKING_COPY)
		agent_report_wait(CUDA_RUNTIME, cuda_device_of(call->context)->label,
				  functions[id].name, caller, *call->own_word);
	else if (!has_failed && (role == ROLE_ALLOCATE || role == ROLE_ALLOCATE_PITCHED))
		report_allocation(role, call, caller);
	else if (!has_failed && role == ROLE_BEGIN_CAPTURE)
		open_captures++;
	else if (role == ROLE_END_CAPTURE)
		end_capture();
}

void cuda_on_call(void *data __attribute__((unused)), uint32_t domain, uint32_t id,
		  const void *details)
{
	const struct cupti_call *call = details;
	KEEP_ERRNO;

	if (!cuda_is_on())
		return;
	if (domain == CUPTI_OF_RESOURCES && id == CUPTI_CONTEXT_ENDS)
		cuda_memory_release_context(((const struct cupti_resource *)details)->context);
	else if (domain == CUPTI_OF_DRIVER && id < CALL_IDS_MAX && functions[id].role)
		(call->site == CUPTI_AT_ENTRY ? enter : leave)(id, call, &CALLER());
}
