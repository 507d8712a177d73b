/* plt.h - the stubs through which a file calls functions that the loader finds. */
#pragma once

#include "binary/elf_file.h"

struct plt_stub {
	struct code_range code;
	uint32_t pushed_at[2]; /* from each of these offsets on, the stack holds a word more */
	uint32_t push_count;
	uint64_t slot; /* the address of the GOT entry through which it jumps, or 0 */
	int64_t index; /* the relocation that it passes to the loader, or -1 */
};

/* Whether offset lies in one of the sections of stubs. */
bool plt_holds(const struct elf_file *file, uint64_t offset);

/* An array of struct plt_stub. */
GArray *plt_read(const struct elf_file *file);

struct plt_target {
	struct code_range stub;
	const char *name;  /* in the file's strings, or NULL */
	uint64_t resolver; /* the address of the IFUNC that chooses the function, or 0 */
};

/* An array of struct plt_target, one for each stub. */
GArray *plt_read_targets(const struct elf_file *file);

/* In the file's strings. NULL if the relocation has no symbol. */
const char *relocation_symbol_name(const struct elf_file *file, const GElf_Rela *relocation);
