/* abilities.h - each fills in the entries of a table that only SYCL's runtime needs. */
#pragma once

#include <level_zero/ze_ddi.h>

void add_driver_abilities(ze_driver_dditable_t *table);
void add_device_abilities(ze_device_dditable_t *table);
void add_module_abilities(ze_module_dditable_t *table);
void add_kernel_abilities(ze_kernel_dditable_t *table);
void add_context_abilities(ze_context_dditable_t *table);
