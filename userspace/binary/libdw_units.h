/*
 * libdw_units.h - read with libdw the units of DWARF that libbfd cannot be given.
 *
 * LLVM's compilers refer to address ranges by index. libbfd 2.40 takes the index for an offset,
 * and so puts most instructions under the wrong inlined functions. And it opens the file that dwz
 * shares by name, which the worker may have no right to do.
 */
#pragma once

#include "binary/elf_file.h"

/* The strings last as long as the reader that gave them. */
struct source_place {
	const char *file, *function;
	unsigned int line;
};

struct libdw_units;

/* source is file itself or its debug file; shared is dwz's, or NULL. NULL if there are no such. */
struct libdw_units *libdw_units_new(const struct elf_file *file, const struct elf_file *source,
				    const struct elf_file *shared);
void libdw_units_free(struct libdw_units *units);

/*
 * Fills up to room places, from the innermost inlined function outwards, and returns how many.
 * 0 if the code is in none of these units. offset is where address lies in the file.
 */
size_t libdw_units_find(struct libdw_units *units, uint32_t offset, uint64_t address,
			struct source_place *places, size_t room);
