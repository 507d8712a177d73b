/* kernels.c - the stand-in's modules and kernels. */
#include <string.h>

#include "abilities.h"
#include "objects.h"

static ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device,
				 const ze_module_desc_t *description, ze_module_handle_t *out,
				 ze_module_build_log_handle_t *log)
{
	*out = new_object(sizeof(void *));
	if (log)
		*log = NULL;
	return OK;
}

static ze_result_t destroy_module(ze_module_handle_t module)
{
	free(module);
	return OK;
}

static ze_result_t create_kernel(ze_module_handle_t module, const ze_kernel_desc_t *description,
				 ze_kernel_handle_t *out)
{
	if (!*description->pKernelName)
		return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
	*out = new_object(sizeof(**out));
	(*out)->name = strdup(description->pKernelName);
	(*out)->is_sycl = !strncmp(description->pKernelName, "_ZTS", strlen("_ZTS"));
	(*out)->duration_ns = (*out)->is_sycl ? SYCL_DURATION_NS : DEFAULT_DURATION_NS;
	return OK;
}

static ze_result_t destroy_kernel(ze_kernel_handle_t kernel)
{
	free(kernel->name);
	free(kernel);
	return OK;
}

static ze_result_t get_kernel_name(ze_kernel_handle_t kernel, size_t *size, char *name)
{
	if (name && *size)
		*stpncpy(name, kernel->name, *size - 1) = '\0';
	else
		*size = strlen(kernel->name) + 1;
	return OK;
}

static ze_result_t set_group_size(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z)
{
	return (uint64_t)x * y * z - 1 < GROUP_ITEMS_MAX
		       ? OK
		       : ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
}

static ze_result_t set_argument(ze_kernel_handle_t kernel, uint32_t index, size_t size,
				const void *value)
{
	if (!kernel->is_sycl && index == DURATION_ARGUMENT && size == sizeof(uint64_t) && value)
		memcpy(&kernel->duration_ns, value, size);
	return OK;
}

TABLE(Module, ze_module_dditable_t)
{
	table->pfnCreate = create_module;
	table->pfnDestroy = destroy_module;
	add_module_abilities(table);
	return OK;
}

TABLE(Kernel, ze_kernel_dditable_t)
{
	table->pfnCreate = create_kernel;
	table->pfnDestroy = destroy_kernel;
	table->pfnGetName = get_kernel_name;
	table->pfnSetGroupSize = set_group_size;
	table->pfnSetArgumentValue = set_argument;
	add_kernel_abilities(table);
	return OK;
}
