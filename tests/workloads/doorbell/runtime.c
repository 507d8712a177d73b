#include "runtime.h"

struct r_debug loader_state __asm__("_amdgpu_r_debug") = { .r_version = 10 };

static volatile uint64_t sink;

void hsa_signal_store_screlease(void *signal, uint64_t value)
{
	sink = (uintptr_t)signal + value;
}

void hsa_signal_store_relaxed(void *signal, uint64_t value)
{
	sink = (uintptr_t)signal - value;
}

void hsa_queue_destroy(void *queue)
{
	sink = (uintptr_t)queue;
}

void hsa_executable_destroy(void *executable)
{
	sink = ~(uintptr_t)executable;
}

struct r_debug *code_list(void)
{
	return &loader_state;
}
