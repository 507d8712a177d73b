/* hsa_tool.c - the entry points by which ROCr takes the agent as a tool. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/hsa_queues.h"
#include "agent/lock.h"
#include "agent/opencl.h"

#define NOTE_SIZE 400
#define UNSEEN "so kernels, copies and GPU buffers are unseen: "

AGENT_EXPORT bool OnLoad(const struct rocr_tables *tables, uint64_t version, uint64_t failed_count,
			 const char *const *failed_tools);
AGENT_EXPORT void OnUnload(void);

static bool was_offered, is_installed;

struct search {
	uint64_t address;
	const char *file;
};

static const char *file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static int look_in_module(struct dl_phdr_info *module, size_t size __attribute__((unused)),
			  void *data)
{
	struct search *search = data;

	for (int i = 0; i < module->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    search->address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
			search->file = file_name(module->dlpi_name);
			return 1;
		}
	}
	return 0;
}

/* dladdr() would search the module's symbols too. The lock keeps fork() out of the loader's. */
const char *hsa_runtime_of(const struct caller *caller)
{
	struct search search = { caller->pc, "" };

	HOLD_LOCK_OR_RETURN(NULL);
	if (!is_installed)
		return NULL;
	dl_iterate_phdr(look_in_module, &search);
	if (strstr(search.file, "libamdocl"))
		return opencl_next.clSetEventCallback ? NULL : OPENCL_RUNTIME;
	if (strstr(search.file, "libamdhip"))
		return HSA_HIP_RUNTIME;
	return strstr(search.file, "libomptarget") ? "OpenMP" : "HSA";
}

static bool collect_finished(void)
{
	hsa_launches_report_unclaimed(UINT64_MAX);
	HOLD_LOCK_OR_RETURN(false);
	hsa_lines_collect(true);
	return is_installed;
}

/* Waits for nothing: what is still running has no time, as it has no end in the bare run. */
static void finish(void)
{
	KEEP_ERRNO;

	if (collect_finished() && hsa_kernels_were_loaded() && !hsa_queues_were_made() &&
	    hsa_table_is_overridden())
		agent_report_note(
			HSA_NOTE_SUBJECT,
			"a tool that was loaded after the agent took the program's queues, "
			"so kernels are unseen: run one tool at a time.");
}

static void register_finish(void)
{
	atexit(finish);
}

void hsa_prepare_for_exit(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_finish);
}

/* The child of a fork has none of the runtime's memory. */
static void forget_everything(void)
{
	is_installed = false;
	hsa_queues_forget();
	hsa_work_forget();
	hsa_kernels_forget();
	hsa_memory_forget();
}

__attribute__((constructor)) static void watch_forks_for_hsa(void)
{
	pthread_atfork(NULL, NULL, forget_everything);
}

static int is_runtime(struct dl_phdr_info *module, size_t size __attribute__((unused)),
		      void *unused __attribute__((unused)))
{
	return strstr(file_name(module->dlpi_name), AGENT_HSA_LIBRARY) != NULL;
}

static bool was_passed_over(void)
{
	HOLD_LOCK_OR_RETURN(false);
	return !was_offered && channel_number() && dl_iterate_phdr(is_runtime, NULL) &&
	       !access(AGENT_HSA_DEVICE, F_OK);
}

/* Another runtime loaded the agent. ROCr loads no tool once rocprofiler-sdk has one. */
__attribute__((destructor)) static void tell_if_passed_over(void)
{
	KEEP_ERRNO;

	if (was_passed_over())
		agent_report_note(HSA_NOTE_SUBJECT, AGENT_HSA_SKIPPED_NOTE);
}

static bool start_work(void)
{
	HOLD_LOCK_OR_RETURN(false);
	return hsa_work_start();
}

static bool turn_off(const char *format, const char *detail)
{
	char note[NOTE_SIZE];

	snprintf(note, sizeof(note), format, detail);
	agent_report_note(HSA_NOTE_SUBJECT, note);
	return false;
}

/* Two tools would each change the signals of packets, and one of them would read false times. */
static bool is_usable(const struct rocr_tables *tables, const void *in_runtime)
{
	Dl_info runtime = { 0 }, holder = { .dli_fname = "" };
	/* It stays loaded, since the agent calls it at exit. */
	void *library = dladdr(in_runtime, &runtime)
				? dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)
				: NULL;
	const char *fault = hsa_table_read(tables, library);

	dlerror();
	if (!fault &&
	    (!dladdr(hsa_next.queue_create, &holder) || holder.dli_fbase != runtime.dli_fbase))
		return turn_off("another tool, %s, holds the runtime's queues, " UNSEEN
				"run one tool at a time.",
				file_name(holder.dli_fname));
	if (!fault && !(hsa_clock_start() && hsa_devices_list()))
		fault = "it tells neither its time nor its devices";
	if (!fault && !start_work())
		fault = "its signals have another layout";
	return !fault || turn_off("this version of the runtime is not understood (%s), " UNSEEN
				  "use rocprofv3.",
				  fault);
}

static void install(void)
{
	struct hsa_functions hooks = { 0 };

	hsa_hook_kernels(&hooks);
	hsa_hook_queues(&hooks);
	hsa_hook_launches(&hooks);
	hsa_hook_signals(&hooks);
	hsa_hook_copies(&hooks);
	hsa_hook_memory(&hooks);
	hsa_table_install(&hooks);
	is_installed = true;
}

/* Always succeeds: ROCr tells the tools that follow of one that failed, and some then give up. */
bool OnLoad(const struct rocr_tables *tables, uint64_t version __attribute__((unused)),
	    uint64_t failed_count __attribute__((unused)),
	    const char *const *failed_tools __attribute__((unused)))
{
	KEEP_ERRNO;

	was_offered = true;
	if (is_installed || !agent_is_recording())
		return true;
	if (is_usable(tables, __builtin_return_address(0)))
		install();
	agent_warm_up(&CALLER());
	return true;
}

/* ROCr puts its tables back itself, and may be started again. */
void OnUnload(void)
{
	KEEP_ERRNO;

	finish();
	HOLD_LOCK_OR_RETURN();
	if (is_installed)
		hsa_work_destroy_spare_signals();
	forget_everything();
}
