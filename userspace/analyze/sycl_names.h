/* sycl_names.h - a SYCL kernel's name as the programmer wrote it. */
#pragma once

#include <stdbool.h>

/* DPC++ names a kernel by a type on every back end. symbol may be NULL. */
bool sycl_is_kernel(const char *symbol);

/*
 * For g_free(); NULL if symbol is not such a name. The runtime's wrappers, the parameters of
 * enclosing functions and the lambda that was given to submit() are left out.
 */
char *sycl_kernel_name(const char *symbol);
