/*
 * kernel_symbols.h - the symbol of a CUDA kernel, from the host's code that stands for it.
 *
 * Results are mangled as the driver has them, for g_free(); or NULL if they cannot be proved.
 */
#pragma once

#include "binary/function_names.h"

/* symbol is that of a stub, or of a static variable in one. */
char *kernel_symbol_of_stub(const char *symbol);

/* The runtime knows a kernel by the address of a function on the host. */
char *kernel_symbol_of_function(struct function_names *names, uint64_t offset);

/*
 * From CUDA 13 on, nvcc's stubs pass a handle instead. site lies in the call of __cudaLaunchKernel,
 * and outer_site in that of its caller, if that has a frame pointer.
 */
char *kernel_symbol_of_call(struct function_names *names, const struct elf_file *file,
			    uint64_t site, uint64_t outer_site);
