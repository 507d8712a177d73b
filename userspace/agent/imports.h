/* imports.h - have loaded code call the agent instead of some functions of a library. x86-64. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct import {
	const char *name;
	void *replacement;
	void *_Atomic original; /* set once, before the replacement can be called; stays loaded */
};

/*
 * In each object that is linked with a library whose name holds this text, replaces all the imports
 * or none. Returns false if one had to be left as it was. Takes the lock, and the loader's.
 */
bool imports_replace(const char *library, struct import *imports, size_t count);

/*
 * Has dlsym(), and code that is bound from now on, find the replacement in place of the original,
 * which must be set. After that, imports_replace() no longer finds it.
 */
void imports_replace_export(const struct import *import);

/* Of a library that dlopen() returned. Empty if it has none. */
const char *imports_soname(void *library);
