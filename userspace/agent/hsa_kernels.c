/* hsa_kernels.c - learn each kernel's name and descriptor when its code is loaded. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/hsa_queues.h"
#include "agent/index.h"
#include "agent/lock.h"
#include "agent/sycl_range.h"

struct kernel {
	uint64_t object;
	const char *name; /* kept for good: a launch may be reported while its code is unloaded */
	bool has_descriptor;
	struct amd_descriptor descriptor;
};

static struct index names, kernels;

/* descriptor may be NULL. */
static void remember(uint64_t object, const char *symbol, const void *descriptor)
{
	HOLD_LOCK_OR_RETURN();

	size_t length = amd_kernel_name_length(symbol);
	struct kernel *kernel =
		index_find(&kernels, object) ?: index_add(&kernels, object, sizeof(*kernel));

	if (!kernel)
		return;
	kernel->name = index_keep_text(&names, symbol, length ?: strlen(symbol), SIZE_MAX);
	/* Before version 3, code objects had neither the suffix nor this kind of descriptor. */
	kernel->has_descriptor = length && descriptor;
	if (kernel->has_descriptor)
		memcpy(&kernel->descriptor, descriptor, sizeof(kernel->descriptor));
}

/* 0 unless the symbol is a kernel. */
static uint64_t kernel_object(uint64_t symbol)
{
	uint64_t object;
	int kind;

	if (hsa_next.executable_symbol_get_info(symbol, ROCR_SYMBOL_KIND, &kind) ||
	    kind != ROCR_KIND_KERNEL ||
	    hsa_next.executable_symbol_get_info(symbol, ROCR_SYMBOL_KERNEL_OBJECT, &object))
		return 0;
	return object;
}

/* The host may not be able to read the device's copy of the descriptor, but the loader has one. */
static int add_symbol(uint64_t executable __attribute__((unused)), uint64_t symbol, void *data)
{
	const struct rocr_loader *loader = data;
	uint64_t object = kernel_object(symbol);
	const void *descriptor = NULL;
	uint32_t length;

	if (!object ||
	    hsa_next.executable_symbol_get_info(symbol, ROCR_SYMBOL_NAME_LENGTH, &length))
		return ROCR_SUCCESS;
	if (loader->query_host_address && loader->query_host_address((void *)object, &descriptor))
		descriptor = NULL;

	char *name = calloc(1, (size_t)length + 1);

	if (name && !hsa_next.executable_symbol_get_info(symbol, ROCR_SYMBOL_NAME, name))
		remember(object, name, descriptor);
	free(name);
	return ROCR_SUCCESS;
}

static int drop_symbol(uint64_t executable __attribute__((unused)), uint64_t symbol,
		       void *unused __attribute__((unused)))
{
	uint64_t object = kernel_object(symbol);

	HOLD_LOCK_OR_RETURN(ROCR_SUCCESS);

	struct kernel *kernel = index_find(&kernels, object);

	if (kernel)
		index_remove(&kernels, kernel);
	return ROCR_SUCCESS;
}

static int freeze(uint64_t executable, const char *options)
{
	int status = hsa_next.executable_freeze(executable, options);
	struct rocr_loader loader = { 0 };
	KEEP_ERRNO;

	if (status != ROCR_SUCCESS)
		return status;
	hsa_next.system_get_major_extension_table(ROCR_EXTENSION_LOADER, 1, sizeof(loader),
						  &loader);
	hsa_next.executable_iterate_symbols(executable, add_symbol, &loader);
	hsa_prepare_for_exit();
	agent_warm_up(&CALLER());
	return status;
}

static void drop_kernels(uint64_t executable)
{
	KEEP_ERRNO;

	hsa_launches_report_unclaimed(UINT64_MAX);
	hsa_next.executable_iterate_symbols(executable, drop_symbol, NULL);
}

static int destroy(uint64_t executable)
{
	drop_kernels(executable);
	return hsa_next.executable_destroy(executable);
}

void hsa_hook_kernels(struct hsa_functions *hooks)
{
	hooks->executable_freeze = freeze;
	hooks->executable_destroy = destroy;
}

/* HIP gives every launch three dimensions. */
static struct agent_shape shape_of(const struct aql_packet *packet)
{
	struct agent_shape shape = { 0 };
	uint32_t dimensions = packet->setup & 3;

	while (dimensions > 1 && packet->grid[dimensions - 1] == 1 &&
	       packet->group[dimensions - 1] == 1)
		dimensions--;
	shape.global_dimensions = shape.group_dimensions = dimensions;
	for (uint32_t i = 0; i < dimensions; i++) {
		shape.global[i] = packet->grid[i];
		shape.group[i] = packet->group[i];
	}
	return shape;
}

void hsa_kernel_describe(const struct aql_packet *packet, const struct hsa_device *device,
			 char nameless[HSA_NAMELESS_SIZE], struct operation *operation)
{
	const struct kernel *kernel = index_find(&kernels, packet->kernel_object);
	struct amd_launch launch = { 1, packet->lds_bytes, packet->scratch_bytes };

	operation->shape = shape_of(packet);
	for (uint32_t i = 0; i < operation->shape.group_dimensions; i++)
		launch.group_items *= packet->group[i];
	if (kernel && kernel->has_descriptor)
		operation->resources =
			amd_kernel_resources(device->target, &kernel->descriptor, &launch);
	operation->name = kernel && kernel->name ? kernel->name : nameless;
	if (operation->name == nameless)
		snprintf(nameless, HSA_NAMELESS_SIZE, "kernel@0x%" PRIx64, packet->kernel_object);
	if (sycl_is_rounded(operation->name))
		sycl_note_argument_block(kernel, packet->arguments);
	sycl_find_range(kernel, operation->name, &operation->shape, SYCL_ONES_LEFT_OUT);
}

bool hsa_kernels_were_loaded(void)
{
	return names.count > 0;
}

void hsa_kernels_forget(void)
{
	names = kernels = (struct index){ 0 };
}
