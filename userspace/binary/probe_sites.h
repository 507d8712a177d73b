/*
 * probe_sites.h - find where in a file uprobes can go.
 *
 * A breakpoint inside an instruction would change what the job computes, so a place that cannot be
 * proved to be the start of one is left out. Results are arrays of uint64_t offsets in the file.
 */
#pragma once

#include "binary/elf_file.h"

/* One for each name: where the file's exported function starts, or 0. NULL if one cannot be probed.
 */
GArray *probe_sites_at_entries(struct elf_file *file, const char *const *names);
/* The same by its .symtab. */
GArray *probe_sites_at_local_entries(struct elf_file *file, const char *const *names);

/* In order, the instructions to which the file's direct calls of these imported functions return.
 */
GArray *probe_sites_after_calls(struct elf_file *file, const char *const *names);

/* For each name, where an exported variable would lie if the file were laid out as its code is. */
GArray *probe_sites_of_variables(struct elf_file *file, const char *const *names);
