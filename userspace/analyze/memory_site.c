#include "analyze/memory_site.h"

#include <inttypes.h>

#include "agent_channel.h"

/* Libraries that hook the calls of an allocator, as UCX does, put frames of their own below it. */
#define HOOKED_FRAMES_MAX 24

static const char *const allocating_functions[] = {
	"malloc",	  "__libc_malloc", "calloc",   "__libc_calloc", "realloc", "__libc_realloc",
	"posix_memalign", "aligned_alloc", "memalign", "valloc",	NULL,
};

/* They allocate, or touch memory, only for their callers. */
static const char *const serving_modules[] = {
	"libc.so",	    "libc-",
	"libstdc++.so",	    "libc++.so",
	"libc++abi.so",	    "libjemalloc",
	"libtcmalloc",	    "libmimalloc",
	"libtbbmalloc",	    HEAP_AGENT_FILE_NAME,
	"libOpenCL",	    AGENT_FILE_NAME,
	"libdrm",	    "libcuda.so",
	"libcudart",	    "libamdhip64",
	"libhsa-runtime64", "libhsakmt",
	"libomptarget",	    "libze_",
	"libur_",	    "libsycl.so",
	"libumf.so",	    NULL,
};

static const char *const serving_prefixes[] = {
	"operator new", "std::",
	"__gnu_cxx::",	"void std::",
	"for_alloc",	"_gfortran_internal_",
	"cudaMalloc",	"libcudart_static_",
	"__cudart",	"cudart::",
	"hipMalloc",	"sycl::",
	NULL,
};

static bool begins_with_any(const char *text, const char *const *prefixes)
{
	for (; text && *prefixes; prefixes++)
		if (g_str_has_prefix(text, *prefixes))
			return true;
	return false;
}

static bool only_serves(const struct placed_frame *placed)
{
	return begins_with_any(placed->frame->module, serving_modules) ||
	       begins_with_any(placed->frame->name, serving_prefixes) ||
	       (placed->file && strstr(placed->file, "/include/c++/"));
}

/* Its threads and tables must not be laid to the program's call in which it made them. */
static bool is_the_agents_own(const struct placed_frame *frames, guint at)
{
	for (guint i = 0; i < at; i++)
		if (!g_str_has_prefix(frames[i].frame->module ?: "", "libc.so"))
			return false;
	return g_str_has_prefix(frames[at].frame->module ?: "", AGENT_FILE_NAME);
}

static const char *location_of(struct profile *profile, const struct placed_frame *placed)
{
	g_autofree char *text = NULL;

	if (placed->file && placed->line)
		text = g_strdup_printf("%s:%" PRId64, placed->file, placed->line);
	else if (placed->frame->module && placed->file_offset >= 0)
		text = g_strdup_printf("%s+0x%" PRIx64, placed->frame->module, placed->file_offset);
	return profile_text(profile, text);
}

struct memory_site memory_site_of(struct profile *profile, struct stack_names *names, int64_t stack)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct placed_frame));
	guint at = 0;

	stack_names_list(names, stack, list);

	const struct placed_frame *frames = (const void *)list->data;

	for (guint i = 0; i < MIN(list->len, HOOKED_FRAMES_MAX); i++)
		if (g_strv_contains(allocating_functions, frames[i].frame->name))
			at = i + 1;
	while (at < list->len && only_serves(&frames[at]) && !is_the_agents_own(frames, at))
		at++;
	at = at < list->len ? at : 0;
	return (struct memory_site){ frames[at].frame, location_of(profile, &frames[at]),
				     at + 1 < list->len ? frames[at + 1].frame : NULL };
}
