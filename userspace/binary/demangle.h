/* demangle.h - a symbol's name as the programmer wrote it. */
#pragma once

#include "binary/elf_file.h"

/*
 * For g_free(). A name that is not mangled comes back as it is. Parameter lists are left out, and
 * so are the suffixes of a compiler's copies and parts of a function, such as ".cold". file is
 * the one that has the symbol, or NULL.
 */
char *demangle(const struct elf_file *file, const char *symbol);

/* For g_free(): a C++ name as __cxa_demangle() gives it, and any other as it is. */
char *demangle_in_full(const char *symbol);
