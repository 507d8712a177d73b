/* function_names.h - say which function an offset lies in, and never guess. */
#pragma once

#include "binary/debug_files.h"

struct function_name {
	char *name;	/* demangled, for g_free(); NULL if the function has none */
	uint64_t start; /* in that case, the offset at which it starts */
	bool is_mpi;
};

struct function_names;

/* file must outlive it. */
struct function_names *function_names_new(struct elf_file *file, const struct debug_finder *finder);
void function_names_free(struct function_names *names);
void function_names_drop_pages(const struct function_names *names);

struct function_name function_names_find(struct function_names *names, uint64_t offset);
/* The symbol itself, or NULL. */
const struct code_symbol *function_names_symbol(const struct function_names *names,
						uint64_t offset);
