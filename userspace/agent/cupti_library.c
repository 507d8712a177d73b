/* cupti_library.c - find the libcupti that suits the job, and take its functions. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/cuda_tool.h"
#include "agent/imports.h"

#define NEWEST_MAJOR 13
#define OLDEST_MAJOR 12 /* before it, the minor version is part of the file's name too */

#define NAME_OF(name, ...) #name,

struct cupti_functions cupti;
struct cuda_driver_functions cuda_driver;

struct loaded_file {
	const char *prefix;
	char path[PATH_MAX];
};

static int compare_file(struct dl_phdr_info *info, size_t size __attribute__((unused)), void *data)
{
	struct loaded_file *wanted = data;
	const char *slash = strrchr(info->dlpi_name, '/');

	if (!slash || strncmp(slash + 1, wanted->prefix, strlen(wanted->prefix)) != 0)
		return false;
	snprintf(wanted->path, sizeof(wanted->path), "%s", info->dlpi_name);
	return true;
}

static bool find_loaded(struct loaded_file *file, const char *prefix)
{
	file->prefix = prefix;
	return dl_iterate_phdr(compare_file, file);
}

static void *open_loaded(const char *prefix)
{
	struct loaded_file file;

	return find_loaded(&file, prefix) ? dlopen(file.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* folder is empty for the loader's own search. A CUPTI that is newer than the driver fails. */
static void *open_in(const char *root, const char *folder, int driver_major)
{
	char path[PATH_MAX + 64];
	void *library = NULL;

	for (int major = driver_major; major >= OLDEST_MAJOR && !library; major--) {
		snprintf(path, sizeof(path), "%s%slibcupti.so.%d", root, folder, major);
		library = dlopen(path, RTLD_LAZY);
	}
	snprintf(path, sizeof(path), "%s%slibcupti.so.11.8", root, folder);
	return library ?: dlopen(path, RTLD_LAZY);
}

/* As conda and Debian, the toolkit by either of its paths, and Python's wheels lay it out. */
static void *open_beside_runtime(int driver_major)
{
	static const char *const folders[] = { "/", "/../extras/CUPTI/lib64/",
					       "/../../../extras/CUPTI/lib64/",
					       "/../../cuda_cupti/lib/" };
	struct loaded_file runtime;
	void *library = NULL;

	if (!find_loaded(&runtime, "libcudart"))
		return NULL;
	*strrchr(runtime.path, '/') = '\0';
	for (size_t i = 0; i < sizeof(folders) / sizeof(folders[0]) && !library; i++)
		library = open_in(runtime.path, folders[i], driver_major);
	return library;
}

static int major_of_driver(void)
{
	int version = 0;

	cuda_driver.cuDriverGetVersion(&version);
	return version / 1000;
}

/* By its soname, or 0. Asking it is not safe: 13.2 overflows the stack if the driver refuses it. */
static int major_of_cupti(void *library)
{
	const char *version = strstr(imports_soname(library), ".so.");

	return version ? (int)strtol(version + strlen(".so."), NULL, 10) : 0;
}

static void *open_cupti(void)
{
	const char *toolkit = secure_getenv("CUDA_HOME") ?: "/usr/local/cuda";
	int major = MIN(major_of_driver(), NEWEST_MAJOR);

	return open_loaded("libcupti")		    ?:
		       open_beside_runtime(major)   ?:
		       open_in("", "", major)	    ?:
		       open_in(toolkit, "/lib64/", major) ?:
		       open_in(toolkit, "/extras/CUPTI/lib64/", major);
}

/* Returns the first name that it lacks, or NULL. */
static const char *take_functions(void *library, const char *const *names, void *functions)
{
	void **pointer = functions;

	while (*names && library && (*pointer++ = dlsym(library, *names)))
		names++;
	return *names;
}

static bool is_known(uint32_t version)
{
	return (version >= CUPTI_OLDEST && version <= CUPTI_LAST_OF_12) ||
	       (version >= CUPTI_FIRST_OF_13 && version <= CUPTI_LAST_OF_13);
}

static void *load(void)
{
	static const char *const driver_names[] = { CUDA_DRIVER_FUNCTIONS(NAME_OF) NULL };
	static const char *const cupti_names[] = { CUPTI_FUNCTIONS(NAME_OF) NULL };
	const char *missing = take_functions(open_loaded("libcuda.so"), driver_names, &cuda_driver);
	void *library = missing ? NULL : open_cupti();
	uint32_t version = 0;

	if (missing)
		cuda_note(CUDA_UNSEEN "the job has no libcuda.so with %s.", missing);
	else if (!library)
		cuda_note(CUDA_UNSEEN "no libcupti was found: add the toolkit's extras/CUPTI/lib64 "
				      "to LD_LIBRARY_PATH, or set CUDA_HOME.");
	else if (major_of_cupti(library) > major_of_driver())
		cuda_note(CUDA_UNSEEN "its libcupti is of CUDA %d, and the driver only of CUDA %d: "
				      "update the driver, or attach to the job for counts.",
			  major_of_cupti(library), major_of_driver());
	else if ((missing = take_functions(library, cupti_names, &cupti)))
		cuda_note(CUDA_UNSEEN "its libcupti lacks %s: use that of CUDA 11.8 to 13.",
			  missing);
	else if (cupti.cuptiGetVersion(&version) || !is_known(version))
		cuda_note(CUDA_UNSEEN "version %u of CUPTI is not known: use that of CUDA 11.8 to "
				      "13, or attach to the job for counts.",
			  version);
	else
		return library;
	return NULL;
}

void *cupti_load(void)
{
	void *library = load();

	/* The program must not take the error of a failed search for one of its own. */
	dlerror();
	return library;
}
