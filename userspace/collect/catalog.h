/* catalog.h - give each distinct module, function, location and stack one id and one stored row. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "history/row_cache.h"
#include "stack.h"

struct catalog;

struct catalog *catalog_new(struct store_writer *store);
void catalog_free(struct catalog *catalog);

/* Forgets the ids whose rows have been swept away. */
void catalog_sweep(struct catalog *catalog, const struct row_cache *rows);

/* An id for a module whose row the caller puts. */
uint32_t catalog_new_module(struct catalog *catalog);
/* A module that is no file, such as "[kernel]". */
uint32_t catalog_module(struct catalog *catalog, const char *kind, const char *name);

uint32_t catalog_function(struct catalog *catalog, uint32_t module, const char *name, bool is_mpi);
uint32_t catalog_source_file(struct catalog *catalog, const char *path);

/* Always a new one: the caller knows which it has. function is 0 until it is known. */
uint32_t catalog_new_location(struct catalog *catalog, uint32_t module, int64_t file_offset,
			      uint32_t function);
/* The one location of a function whose instructions are not told apart. */
uint32_t catalog_named_location(struct catalog *catalog, uint32_t module, const char *name);
/* name is a kernel's as its runtime has it, which readers demangle; or a transfer's call. */
uint32_t catalog_gpu_location(struct catalog *catalog, const char *runtime, const char *name,
			      const struct gpu_operation_row *operation);

/* The outermost frame of a walk that ended so. location may be 0 if the walk was cut. */
uint32_t catalog_root(struct catalog *catalog, enum stack_end end, uint32_t location);
/* Likewise, on top of a stack of ROCTx or NVTX ranges, unless that is 0. */
uint32_t catalog_root_in(struct catalog *catalog, uint32_t range, enum stack_end end,
			 uint32_t location);
uint32_t catalog_callee(struct catalog *catalog, uint32_t stack, uint32_t location);
