/*
 * elf_file.h - an untrusted ELF file: its segments, sections and dynamic entries.
 *
 * A program runs with whatever section headers it has, so only the program headers must be sound.
 * Other damage is noted, and what can still be read is used.
 */
#pragma once

#include <gelf.h>
#include <glib.h>

#include "base/cursor.h"
#include "base/error.h"
#include "binary/code_range.h"

struct elf_file {
	Elf *elf;
	int fd; /* -1 for an image in memory */
	struct cursor image;
	GElf_Ehdr header;
	GArray *segments;    /* of GElf_Phdr */
	GPtrArray *unpacked; /* the contents of sections that libelf cannot decompress */
	bool has_sections;
	char *build_id;	    /* lower-case hex, or NULL */
	const char *damage; /* the first part found unreadable, or NULL */
};

/* Both take over what they are given, also when they fail. bytes is from g_malloc(). */
int elf_file_open(int fd, struct elf_file **file, struct error *err);
int elf_file_open_memory(void *bytes, size_t size, struct elf_file **file, struct error *err);
void elf_file_free(struct elf_file *file);

static inline void elf_file_clear(struct elf_file **file)
{
	g_clear_pointer(file, elf_file_free);
}

/* Gives the file's pages back. They are read again when next used. */
void elf_file_drop_pages(const struct elf_file *file);

/* part is a literal, such as "symbol table". */
void elf_file_note_damage(struct elf_file *file, const char *part);
/* Returns -ENOEXEC. */
int elf_file_describe_damage(const char *part, struct error *err);

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);

/* The bytes loaded at address, to the end of their segment. */
struct cursor elf_file_at(const struct elf_file *file, uint64_t address);

/* Where the code at address lies in the file, cut to its segment. False if it is not code. */
bool elf_file_code_range(const struct elf_file *file, uint64_t address, uint64_t size,
			 struct code_range *range);
/* The executable segment that holds offset, or NULL. */
const GElf_Phdr *elf_file_code_segment(const struct elf_file *file, uint64_t offset);
struct cursor elf_file_code(const struct elf_file *file, struct code_range range);

/* Iterates from NULL to NULL. */
Elf_Scn *elf_file_next_section(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header);
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* Decompressed. The cursor has failed if there is no such section. */
struct cursor elf_file_section_bytes(const struct elf_file *file, const char *name);

/* The value of the first dynamic entry with tag, or 0. */
uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag);
struct cursor elf_file_dynamic_strings(const struct elf_file *file);
/* Whether a DT_NEEDED or DT_SONAME entry, as tag says, starts with prefix. */
bool elf_file_names_library(const struct elf_file *file, int64_t tag, const char *prefix);

/* For g_free(). NULL if the bytes are too few or too many for a build id. */
char *build_id_text(struct cursor bytes);
