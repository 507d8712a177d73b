/* source_lines.h - source lines and inlined functions, from DWARF. The one user of libbfd. */
#pragma once

#include "binary/debug_files.h"

struct source_lines;

/* NULL if neither file nor a debug file of it has DWARF. file must outlive it. */
struct source_lines *source_lines_new(const struct elf_file *file,
				      const struct debug_finder *finder);
void source_lines_free(struct source_lines *lines);
void source_lines_drop_pages(const struct source_lines *lines);

/* Appends to an array from source_frames_new(), as worker_read_lines() describes. */
void source_lines_find(struct source_lines *lines, uint64_t offset, uint32_t offset_index,
		       GArray *frames);
