/* exit_sites.h - find the instructions by which exported functions are left. x86-64 throughout. */
#pragma once

#include "binary/elf_file.h"

enum exit_way {
	EXIT_BY_RETURN,
	EXIT_BY_JUMP, /* through the PLT or the GOT */
};

/*
 * An array of uint64_t offsets in the file. Jumps within the file are followed, to cold parts and
 * tail calls. NULL if the code cannot be decoded.
 */
GArray *exit_sites(struct elf_file *file, const char *const *names, enum exit_way way);
