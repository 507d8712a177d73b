/* demangle.h - a symbol's name as the programmer wrote it. */
#pragma once

/* For g_free(). A name that is not mangled comes back as it is. */
char *demangle(const char *symbol);
