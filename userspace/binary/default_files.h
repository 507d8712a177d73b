/*
 * default_files.h - correct the file names that libbfd gets wrong in DWARF 5.
 *
 * A line program starts each run of code in file 1. libbfd 2.40 starts in file 0, the compiled
 * file, so lines of an included file get the name of the file that included it: 4% of glibc.
 * This finds the code that relies on that default, and the right name for it.
 */
#pragma once

#include "binary/elf_file.h"

struct default_files;

/* source is file itself, or its debug file. */
struct default_files *default_files_new(const struct elf_file *file, const struct elf_file *source);
void default_files_free(struct default_files *defaults);

/* NULL where libbfd is right. */
const char *default_files_find(const struct default_files *defaults, uint64_t offset);
