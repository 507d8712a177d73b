/*
 * known_code.h - rules for what linkers and C runtimes put in every file without describing it.
 *
 * Every process passes through this code as it starts, and page faults make it slow there.
 * x86-64 throughout.
 */
#pragma once

#include "binary/frame_entries.h"
#include "unwind_table.h"

struct known_code {
	struct code_range code;
	struct unwind_rule rule;
};

/* An array of struct known_code, sorted by start. It may overlap itself and the FDEs. */
GArray *known_code_find(const struct elf_file *file, const struct frame_entries *entries);

/* Only then is a file's code searched for system calls, which means reading all of it. */
bool known_code_may_be_libc(const struct elf_file *file);

/* Whether the FDE covers the code that a signal handler returns to, however it describes it. */
bool known_code_is_sigreturn(const struct elf_file *file, const struct fde *fde);

/* An array of the uint32_t offsets at which the loader or the C runtime enters the file. */
GArray *known_code_entry_points(const struct elf_file *file);
