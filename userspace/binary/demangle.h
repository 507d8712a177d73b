/* demangle.h - a symbol's name as the programmer wrote it. */
#pragma once

/*
 * For g_free(). A name that is not mangled comes back as it is. Parameter lists are left out, and
 * so are the suffixes of a compiler's copies and parts of a function, such as ".cold".
 */
char *demangle(const char *symbol);
