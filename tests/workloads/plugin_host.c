/* plugin_host A B SECONDS ROUNDS - load, run and unload A, B, B and A, printing their addresses. */
#include <dlfcn.h>
#include <stdio.h>

#include "spin.h"

ALWAYS_INLINE void run_plugin(const char *path, double seconds)
{
	void *library = dlopen(path, RTLD_NOW);
	void (*run)(double) = library ? dlsym(library, "plugin_run") : NULL;

	if (!run)
		abort();
	wait_at_gate();
	printf("%p\n", run);
	run(seconds);
	dlclose(library);
}

FRAME void host_of_a(const char *path, double seconds)
{
	run_plugin(path, seconds);
}

FRAME void host_of_b(const char *path, double seconds)
{
	run_plugin(path, seconds);
}

int main(int argc, char **argv)
{
	double seconds = number_argument(argc, argv, 3);

	for (int round = number_argument(argc, argv, 4); round > 0; round--) {
		host_of_a(argv[1], seconds);
		host_of_b(argv[2], 2 * seconds);
		host_of_a(argv[1], seconds);
	}
	return 0;
}
