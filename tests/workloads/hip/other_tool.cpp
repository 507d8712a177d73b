/*
 * other-tool.so - another HSA tool, on AMD's own header. OTHER_TOOL says what it does:
 *
 * queues    intercepts every queue, as rocprof does, and prints at exit how many kernels it saw
 * watches   wraps the loading of code and nothing else, as a debugger's agent does
 * odd-size  makes the core table's size one that no runtime has
 * moved     hides the slot before hsa_amd_queue_set_priority's
 */
#include <hsa/hsa_api_trace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static CoreApiTable core;
static AmdExtTable amd;
static long seen;

static void count_kernels(const void *packets, uint64_t count, uint64_t, void *,
			  hsa_amd_queue_intercept_packet_writer write)
{
	for (uint64_t i = 0; i < count; i++)
		seen += (((const hsa_kernel_dispatch_packet_t *)packets)[i].header & 0xff) ==
			HSA_PACKET_TYPE_KERNEL_DISPATCH;
	write(packets, count);
}

static hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
				 void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
				 uint32_t scratch_bytes, uint32_t lds_bytes, hsa_queue_t **queue)
{
	hsa_status_t status = amd.hsa_amd_queue_intercept_create_fn(
		agent, size, type, on_error, data, scratch_bytes, lds_bytes, queue);

	return status ?: amd.hsa_amd_queue_intercept_register_fn(*queue, count_kernels, nullptr);
}

static hsa_status_t freeze(hsa_executable_t executable, const char *options)
{
	seen++;
	return core.hsa_executable_freeze_fn(executable, options);
}

static bool is_told(const char *mode)
{
	return strcmp(getenv("OTHER_TOOL"), mode) == 0;
}

extern "C" bool OnLoad(HsaApiTable *tables, uint64_t, uint64_t, const char *const *)
{
	core = *tables->core_;
	amd = *tables->amd_ext_;
	if (is_told("queues"))
		tables->core_->hsa_queue_create_fn = create_queue;
	if (is_told("watches"))
		tables->core_->hsa_executable_freeze_fn = freeze;
	if (is_told("odd-size"))
		tables->core_->version.minor_id += 4;
	if (is_told("moved"))
		tables->amd_ext_->hsa_amd_queue_intercept_register_fn = nullptr;
	return true;
}

extern "C" void OnUnload()
{
	printf("other tool saw %ld\n", seen);
}
