#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

int library_load(const char *file, const char *package, const char *const *names, void *functions,
		 struct error *err)
{
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	void **pointer = functions;

	while (library && *names && (*pointer++ = dlsym(library, *names)))
		names++;
	return *names ? fail(err, -ENOENT, "cannot load %s (%s): install %s", file, dlerror(),
			     package)
		      : 0;
}
