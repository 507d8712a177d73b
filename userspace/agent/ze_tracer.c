/* ze_tracer.c - make a tracer in the Level Zero loader, and run the hooks for it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/ze.h"
#include "base/clock.h"
#include "ze_entry.h"

struct l0_api l0;

static struct l0_traced *all_traced;
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static atomic_bool is_tracing;

/* The layer traces no call that is made within another. */
static __thread struct {
	struct l0_call call;
	bool is_watched, is_ending;
} thread;

/* glibc's, for C++'s thread_local. */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);

void l0_add_traced(struct l0_traced *traced)
{
	traced->next = all_traced;
	all_traced = traced;
}

static void run_locked(l0_hook *hook, struct l0_call *call)
{
	KEEP_ERRNO;

	/* Fails in a signal handler that has interrupted a hook. */
	if (pthread_mutex_lock(&mutex) != 0)
		return;
	if (is_tracing || call->counter)
		hook(call);
	pthread_mutex_unlock(&mutex);
}

static void collect_at_thread_end(struct l0_call *unused __attribute__((unused)))
{
	l0_queues_collect(true);
	if (syscall(SYS_gettid) != getpid())
		return;
	is_tracing = false;
	l0_timers_destroy_unused();
}

/*
 * exit() first ends the thread's variables, the layer's among them, and the layer then traces that
 * thread no more. In a handler of atexit(), the agent's handles may have been destroyed unseen.
 */
static void end_thread(void *unused __attribute__((unused)))
{
	thread.is_ending = true;
	if (is_tracing)
		run_locked(collect_at_thread_end, &(struct l0_call){ 0 });
}

static void watch_thread(void)
{
	KEEP_ERRNO;

	thread.is_watched = true;
	__cxa_thread_atexit_impl(end_thread, NULL, &all_traced);
}

void l0_run_prologue(l0_hook *hook, const char *name, void **arguments, void **call_data)
{
	if (!is_tracing || thread.is_ending)
		return;
	if (!thread.is_watched)
		watch_thread();

	struct l0_call *call = *call_data = &thread.call;

	*call = (struct l0_call){ .name = name,
				  .arguments = arguments,
				  .began_ns = now_ns(),
				  .serial = __atomic_load_n(&l0_last_serial, __ATOMIC_RELAXED) };
	if (hook)
		run_locked(hook, call);
}

void l0_run_epilogue(l0_hook *hook, l0_result result, void **call_data, struct caller caller)
{
	struct l0_call *call = *call_data;

	/* In the child of a fork, the lock may be held for good. */
	if (!call || !hook || (!is_tracing && !call->counter))
		return;
	call->result = result;
	call->caller = caller;
	run_locked(hook, call);
}

void l0_refuse_version(const char *owner, uint32_t version)
{
	char text[200];

	is_tracing = false;
	snprintf(text, sizeof(text),
		 "its work is unseen, since its %s has version %u.%u and only %u.x is known. "
		 "Use a newer rankflame.",
		 owner, ZE_MAJOR_OF(version), ZE_MINOR_OF(version), ZE_KNOWN_MAJOR);
	agent_report_note(L0_RUNTIME, text);
}

/* A driver's handles mean nothing in the child, and the tracer's state may be half changed. */
static void stop_in_child(void)
{
	is_tracing = false;
}

static void *find(void *loader, const char *name)
{
	void *function = dlsym(loader, name);

	if (!function)
		dlerror();
	return function;
}

static bool find_functions(void *loader)
{
	bool has_all = true;

#define FIND(name, ...) has_all &= (l0.name = find(loader, "ze" #name)) != NULL;
	L0_FUNCTIONS(FIND)
	l0.DevicePciGetPropertiesExt = find(loader, "zeDevicePciGetPropertiesExt");
	return has_all;
}

/* A function that the loader has but cannot trace could destroy a handle unseen. */
static bool register_callbacks(void *loader, l0_handle tracer, const struct l0_traced *traced)
{
	char name[128];

	snprintf(name, sizeof(name), "zelTracer%sRegisterCallback", traced->name);

	l0_result (*add)(l0_handle, uint32_t, l0_callback *) = find(loader, name);

	if (add)
		return !add(tracer, L0_PROLOGUE, traced->prologue) &&
		       !add(tracer, L0_EPILOGUE, traced->epilogue);
	snprintf(name, sizeof(name), "ze%s", traced->name);
	return !find(loader, name);
}

static bool make_tracer(void *loader)
{
	struct l0_tracer_description description = { { L0_TRACER_DESCRIPTION, NULL }, &l0 };
	const char *setting = getenv(ZE_TRACING_VARIABLE);
	l0_handle tracer;

	/* Without the variable, newer loaders make a tracer and never call it. */
	if (!setting || strcmp(setting, "1") != 0 || !find_functions(loader) ||
	    l0.lTracerCreate(&description, &tracer))
		return false;
	for (const struct l0_traced *traced = all_traced; traced; traced = traced->next)
		if (!register_callbacks(loader, tracer, traced))
			return false;
	return !l0.lTracerSetEnabled(tracer, true);
}

AGENT_EXPORT void rankflame_start_level_zero(void *loader, uint32_t version)
{
	if (!agent_is_recording())
		return;
	if (ZE_MAJOR_OF(version) != ZE_KNOWN_MAJOR) {
		l0_refuse_version("loader", version);
		return;
	}
	pthread_atfork(NULL, NULL, stop_in_child);
	is_tracing = make_tracer(loader);
	if (is_tracing)
		agent_warm_up(&CALLER());
	else
		L0_NOTE("its work is unseen, since the loader would not trace it. "
			"Keep " ZE_TRACING_VARIABLE
			"=1 in the job's environment, and install the libze_tracing_layer.so.1 "
			"that belongs to the loader.");
}

/* A loader with a DT_RPATH, as conda's has, finds its own layer unless ours is open already. */
__attribute__((constructor)) static void open_entry_if_preloaded(void)
{
	const char *preloaded = getenv("LD_PRELOAD");
	KEEP_ERRNO;
	Dl_info self;
	char *path;

	if (!preloaded || !strstr(preloaded, AGENT_FILE_NAME) || !dladdr(&l0, &self))
		return;

	const char *slash = strrchr(self.dli_fname, '/');

	if (!slash || asprintf(&path, "%.*s/" ZE_ENTRY_FOLDER "/" ZE_ENTRY_FILE_NAME,
			       (int)(slash - self.dli_fname), self.dli_fname) < 0)
		return;
	if (!dlopen(path, RTLD_NOW))
		dlerror();
	free(path);
}
