/* kernel_module.h - ask rankflame.ko for true completion times of i915 requests. */
#pragma once

#include "base/error.h"

#define KERNEL_MODULE_BUILD_COMMAND "make -C /lib/modules/$(uname -r)/build M=$PWD modules"

/*
 * Returns a descriptor. Until it is closed, each new request's fence is signalled as it completes.
 * -ENOENT means that the module is not loaded, and another code that it is but cannot be used.
 */
int kernel_module_open(struct error *err);
