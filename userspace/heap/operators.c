/*
 * operators.c - C++'s new and delete, under their mangled names.
 *
 * libstdc++'s call malloc(), and a program's own replacements are none of our business: both are
 * passed on. jemalloc's and tcmalloc's go round malloc() to the same heap, so ours call it instead.
 * So they do if C++ comes only later, by dlopen(), where RTLD_NEXT does not reach.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "heap/next_allocator.h"
#include "heap/sampling.h"

/* x86-64: a function ignores the registers of arguments that it does not have. */
typedef void *any_operator(uintptr_t first, uintptr_t second, uintptr_t third);

static bool is_beside_malloc(const void *function)
{
	Dl_info its, allocators;

	return dladdr(function, &its) && dladdr(next_allocator()->malloc, &allocators) &&
	       its.dli_fbase == allocators.dli_fbase;
}

static any_operator *find_next(const char *name)
{
	any_operator *next = dlsym(RTLD_NEXT, name);

	if (!next)
		dlerror();
	return next;
}

static bool passes_on(void)
{
	static enum {
		UNKNOWN,
		NO,
		YES
	} answer;

	if (__builtin_expect(answer == UNKNOWN, false)) {
		any_operator *next = find_next("_Znwm");

		answer = next && !is_beside_malloc(next) ? YES : NO;
	}
	return answer == YES;
}

/* At load time, since dlsym() would wait for a thread that is in dlopen(). */
__attribute__((constructor)) static void decide(void)
{
	KEEP_ERRNO;

	passes_on();
}

static any_operator *find_in(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	any_operator *found = handle ? dlsym(handle, name) : NULL;

	if (handle)
		dlclose(handle);
	dlerror();
	return found;
}

/* The real one runs the new-handler and throws. The caller's own libraries are searched too. */
static any_operator *find_for_failure(const char *name, const void *caller, const void *ours)
{
	any_operator *found = find_next(name);
	Dl_info library;

	if (!found && dladdr(caller, &library))
		found = find_in(library.dli_fname, name);
	if (!found || (const void *)found == ours)
		found = find_in("libstdc++.so.6", name) ?: find_in("libc++.so.1", name);
	if (!found)
		abort();
	return found;
}

static void *allocate(size_t size, size_t alignment)
{
	void *block = NULL;

	if (!alignment)
		return next_allocator()->malloc(size ?: 1);
	alignment = alignment < sizeof(block) ? sizeof(block) : alignment;
	return next_allocator()->posix_memalign(&block, alignment, size ?: 1) ? NULL : block;
}

/* Each is looked up at load time too. */
#define DECLARE(name)                                                   \
	static any_operator *next##name;                                \
	__attribute__((constructor)) static void find##name(void)       \
	{                                                               \
		next##name = find_next(#name);                          \
	}                                                               \
	AGENT_EXPORT void *our##name(uintptr_t first, uintptr_t second, \
				     uintptr_t third) __asm__(#name)

#define PASS_ON_IF_SO(name)                                                 \
	if (passes_on() && (next##name || (next##name = find_next(#name)))) \
	return next##name(first, second, third)

#define NEW(name, alignment)                                                        \
	DECLARE(name);                                                              \
	void *our##name(uintptr_t first, uintptr_t second, uintptr_t third)         \
	{                                                                           \
		PASS_ON_IF_SO(name);                                                \
                                                                                    \
		void *block = allocate(first, alignment);                           \
                                                                                    \
		if (!block)                                                         \
			return find_for_failure(#name, __builtin_return_address(0), \
						our##name)(first, second, third);   \
		if (heap_is_due(first))                                             \
			heap_record(block, first, CALLER());                        \
		return block;                                                       \
	}

#define DELETE(name)                                                        \
	DECLARE(name);                                                      \
	void *our##name(uintptr_t first, uintptr_t second, uintptr_t third) \
	{                                                                   \
		PASS_ON_IF_SO(name);                                        \
		heap_free((void *)first);                                   \
		return NULL;                                                \
	}

NEW(_Znwm, 0)
NEW(_Znam, 0)
NEW(_ZnwmRKSt9nothrow_t, 0)
NEW(_ZnamRKSt9nothrow_t, 0)
NEW(_ZnwmSt11align_val_t, second)
NEW(_ZnamSt11align_val_t, second)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, second)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t, second)
DELETE(_ZdlPv)
DELETE(_ZdaPv)
DELETE(_ZdlPvm)
DELETE(_ZdaPvm)
DELETE(_ZdlPvRKSt9nothrow_t)
DELETE(_ZdaPvRKSt9nothrow_t)
DELETE(_ZdlPvSt11align_val_t)
DELETE(_ZdaPvSt11align_val_t)
DELETE(_ZdlPvmSt11align_val_t)
DELETE(_ZdaPvmSt11align_val_t)
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t)
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)
