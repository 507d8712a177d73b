/* frame_entries.h - list the functions that .eh_frame and .debug_frame describe. */
#pragma once

#include "binary/elf_file.h"

/* A common information entry: what several functions' descriptions share. */
struct cie {
	struct cursor instructions;
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t return_column;
	uint8_t address_encoding;
	bool has_augmentation_data, is_signal_frame;
};

/* A frame description entry: one function, or one part of it. */
struct fde {
	struct code_range code;
	const struct cie *cie;
	const uint8_t *instructions, *instructions_end;
};

/* It points into the file, which must outlive it. */
struct frame_entries {
	GArray *fdes; /* sorted; none is empty and none overlaps another */
	GPtrArray *cies;
};

/* Entries that cannot be read are left out, and noted as damage to the file. */
struct frame_entries frame_entries_read(struct elf_file *file);
void frame_entries_release(struct frame_entries *entries);
