/* binary_files.h - find the files of tests/binaries, and learn the truth about them from binutils.
 */
#pragma once

#include "binary/elf_file.h"
#include "binary/worker.h"
#include "unwind_table.h"

/* Strings from here live as long as the program. */
const char *binary_path(const char *name);
const char *libc_path(void);

/* The standard output of a shell command that must succeed, for g_free(). */
char *output_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct elf_file *open_elf(const char *path);
uint32_t offset_of_address(const struct elf_file *file, uint64_t address);
/* As nm has it. */
struct code_range range_of_symbol(const char *path, const char *symbol);

/* It has a new id, and its fd is the caller's to close. */
struct binary_file open_binary(const char *path);

/* Asks a new worker, and fails the test unless it answers. */
struct symbols symbols_at(const struct binary_file *file, const uint64_t *offsets, size_t count);

/* A scratch folder for one test, as cmocka's set-up and tear-down. *state is its path. */
int make_binary_folder(void **state);
int remove_binary_folder(void **state);
#define IN_FOLDER(test) \
	cmocka_unit_test_setup_teardown(test, make_binary_folder, remove_binary_folder)
/* Copies a file of tests/binaries to path within folder, and returns where it then is. */
const char *install_binary(const char *name, const char *folder, const char *path);
/* Likewise, to where a debug file for the ELF file at path belongs if folder is the root. */
void install_by_build_id(const char *name, const char *folder, const char *path);
/* As readelf has it. */
const char *build_id_of(const char *path);
/* Overwrites part of a file. */
void patch_file(const char *path, uint64_t offset, const void *bytes, size_t size);
