/*
 * entry.c - have the Level Zero loader load the agent, with nothing preloaded.
 *
 * The loader has no variable that names a tool, and a preloaded library makes ld.so complain in
 * containers and 32-bit programs, and makes ASan abort. But the loader opens its validation layer
 * by name, so this library takes that name in a folder of LD_LIBRARY_PATH. It leaves every table as
 * it is, but for the two calls that start Level Zero: after those, a tracer can be made.
 */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/agent.h"
#include "ze_entry.h"

#define UNINITIALIZED 0x78000001

typedef uint32_t table_function(uint32_t version, void *table);
typedef uint32_t init_function(uint32_t flags);
typedef uint32_t init_drivers_function(uint32_t *count, void *drivers, void *description);

struct global_table {
	init_function *init;
	init_drivers_function *init_drivers; /* from 1.10 on */
};

static void *loader, *real_layer;
static uint32_t loader_version;
static struct global_table next;
/* Old loaders ask again for each driver that they try, and then unload those that fail. */
static init_function *_Atomic init_on_trial;

static void *open_beside(const void *address, const char *name, int mode)
{
	char path[PATH_MAX];
	Dl_info library;
	const char *slash = dladdr(address, &library) ? strrchr(library.dli_fname, '/') : NULL;

	if (!slash)
		return NULL;
	snprintf(path, sizeof(path), "%.*s/%s", (int)(slash - library.dli_fname), library.dli_fname,
		 name ?: slash + 1);

	void *handle = dlopen(path, mode);

	if (!handle)
		dlerror();
	return handle;
}

/* The real layer does nothing unless a further variable names a check. */
static bool are_checks_wanted(void)
{
	for (char **entry = environ; entry && *entry; entry++)
		if (!strncmp(*entry, "ZEL_", strlen("ZEL_")))
			return true;
	return getenv("ZE_ENABLE_PARAMETER_VALIDATION") || getenv("ZE_ENABLE_HANDLE_LIFETIME") ||
	       getenv("ZE_ENABLE_THREADING_VALIDATION");
}

/* The loader's first call tells where it is. It stays loaded, since the agent calls it at exit. */
static void *real_function(const void *caller, const char *name)
{
	static atomic_flag has_looked = ATOMIC_FLAG_INIT;
	KEEP_ERRNO;

	if (!atomic_flag_test_and_set(&has_looked)) {
		loader = open_beside(caller, NULL, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
		if (are_checks_wanted())
			real_layer = open_beside(caller, ZE_ENTRY_FILE_NAME, RTLD_LAZY);
	}

	void *function = real_layer ? dlsym(real_layer, name) : NULL;

	if (real_layer && !function)
		dlerror();
	return function;
}

#define REAL_FUNCTION() real_function(__builtin_return_address(0), __func__)

static void load_agent(void)
{
	KEEP_ERRNO;
	void *agent = open_beside(&loader, "../" AGENT_FILE_NAME, RTLD_NOW);
	__typeof__(rankflame_start_level_zero) *start =
		agent ? dlsym(agent, "rankflame_start_level_zero") : NULL;

	if (start && loader)
		start(loader, loader_version);
}

static void start_agent(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_agent);
}

static uint32_t init(uint32_t flags)
{
	uint32_t result = (atomic_exchange(&init_on_trial, NULL) ?: next.init)(flags);

	if (!result)
		start_agent();
	return result;
}

static uint32_t init_drivers(uint32_t *count, void *drivers, void *description)
{
	uint32_t result = next.init_drivers(count, drivers, description);

	if (!result)
		start_agent();
	return result;
}

static void hook(struct global_table *table, uint32_t version)
{
	if (table->init && table->init != init) {
		if (next.init)
			init_on_trial = table->init;
		else
			next.init = table->init;
		table->init = init;
	}
	if (version >= ZE_VERSION_OF(1, 10) && table->init_drivers &&
	    table->init_drivers != init_drivers) {
		next.init_drivers = table->init_drivers;
		table->init_drivers = init_drivers;
	}
}

AGENT_EXPORT table_function zeGetGlobalProcAddrTable;
uint32_t zeGetGlobalProcAddrTable(uint32_t version, void *table)
{
	table_function *real = REAL_FUNCTION();
	uint32_t result = real ? real(version, table) : 0;

	loader_version = version;
	if (ZE_MAJOR_OF(version) != ZE_KNOWN_MAJOR)
		start_agent(); /* which only says so */
	else if (!result && table)
		hook(table, version);
	return result;
}

/* A loader can do without the tables that came after 1.0, so one that is newer than this works. */
#define TABLE(api, name)                                                      \
	AGENT_EXPORT table_function api##Get##name##ProcAddrTable;            \
	uint32_t api##Get##name##ProcAddrTable(uint32_t version, void *table) \
	{                                                                     \
		table_function *real = REAL_FUNCTION();                       \
		return real ? real(version, table) : 0;                       \
	}

#include "ze_entry/tables.def"

AGENT_EXPORT uint32_t zelLoaderGetVersion(void *version);
uint32_t zelLoaderGetVersion(void *version)
{
	__typeof__(zelLoaderGetVersion) *real = REAL_FUNCTION();

	return real ? real(version) : UNINITIALIZED;
}

AGENT_EXPORT void zelLoaderSetLogger(void *logger);
void zelLoaderSetLogger(void *logger)
{
	__typeof__(zelLoaderSetLogger) *real = REAL_FUNCTION();

	if (real)
		real(logger);
}
