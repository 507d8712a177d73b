/* library.h - open a library only when it is needed, so that no other command pays for loading it.
 */
#pragma once

#include "base/error.h"

/*
 * names ends with NULL, and functions is a struct of as many pointers. LIBRARY_POINTER and
 * LIBRARY_NAME make the two from one list.
 */
int library_load(const char *file, const char *package, const char *const *names, void *functions,
		 struct error *err);

#define LIBRARY_POINTER(name) typeof(name) *(name);
#define LIBRARY_NAME(name) #name,
