/* debug_files.h - in the worker: get the files that hold what was stripped from another. */
#pragma once

#include "binary/debug_search.h"
#include "binary/elf_file.h"

/* The worker opens nothing itself. The function behaves as debug_search(). */
struct debug_finder {
	size_t (*find)(void *context, const struct debug_query *query, int *fds);
	void *context;
};

/* Each returns NULL if there is none. A file that belongs to another build is never returned. */

/* Named by build id or by .gnu_debuglink. */
struct elf_file *debug_file_find(const struct elf_file *file, const struct debug_finder *finder);
/* The DWARF that dwz moved out of file, to share it: named by .gnu_debugaltlink. */
struct elf_file *debug_file_find_shared(const struct elf_file *file,
					const struct debug_finder *finder);
/* MiniDebugInfo: a compressed symbol table in .gnu_debugdata. */
struct elf_file *debug_file_unpack(struct elf_file *file);
