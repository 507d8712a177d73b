#include "collect/unseen.h"

#include <string.h>
#include <unistd.h>

#include "agent_channel.h"
#include "collect/binaries.h"
#include "collect/memory_notes.h"
#include "ze_entry.h"

static const char *const opencl_drivers[] = {
	"libpocl.so",	  "libnvidia-opencl.so", "libamdocl64.so",   "libigdrcl.so",
	"libintelocl.so", "libRusticlOpenCL.so", "libMesaOpenCL.so",
};

/* Programs call these by other names than malloc(). */
static const struct {
	const char *file, *allocator;
} other_allocators[] = {
	{ "libtbbmalloc.so", "TBB's allocator" },
	{ "libmemkind.so", "memkind" },
	{ "libumpire.so", "Umpire's pools" },
	{ "libjvm.so", "the JVM's heap" },
	{ "libjulia", "Julia's heap" },
	{ "libpython3", "Python's pool of small objects" },
	{ "python3", "Python's pool of small objects" },
};

static bool is_named(const char *path, const char *prefix)
{
	const char *slash = strrchr(path, '/');

	return g_str_has_prefix(slash ? slash + 1 : path, prefix);
}

bool is_opencl_driver(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(opencl_drivers); i++)
		if (is_named(path, opencl_drivers[i]))
			return true;
	return false;
}

void unseen_check_mapping(struct recording *recording, struct process *process, const char *path)
{
	for (size_t i = 0; recording->heap_interval && i < G_N_ELEMENTS(other_allocators); i++)
		if (is_named(path, other_allocators[i].file))
			recording_note_of(
				recording, process,
				"--heap does not look into %s: its memory counts for the code "
				"that made it grow, as mapped or as large blocks.",
				other_allocators[i].allocator);
	process->loaded_opencl_driver |= is_opencl_driver(path);
	process->loaded_hsa_runtime |= is_named(path, AGENT_HSA_LIBRARY);
	process->loaded_cuda_driver |= is_named(path, "libcuda.so");
	/* Not its loader, which hwloc loads anywhere. */
	process->loaded_ze_driver |= is_named(path, "libze_intel_gpu");
	process->loaded_ze_entry |= g_str_has_suffix(path, ZE_ENTRY_FOLDER "/" ZE_ENTRY_FILE_NAME);
	process->loaded_agent |= is_named(path, AGENT_FILE_NAME);
}

static void check_agent(struct recording *recording, const struct process *process)
{
	if (process->loaded_opencl_driver && !process->loaded_agent)
		recording_note_of(
			recording, process,
			"The job loaded OpenCL without the agent, so its GPU work is unseen: "
			"record without --no-agent, keep OPENCL_LAYERS in the job's "
			"environment, and use an OpenCL loader that has layers.");
	if (process->loaded_cuda_driver && !process->loaded_agent)
		recording_note_of(
			recording, process,
			"A process loaded CUDA's driver without the agent, so any GPU work of its "
			"is unseen: record without --no-agent, and leave " AGENT_CUDA_VARIABLE
			" to rankflame, since it can name only one tool.");
	/* MPI libraries load it on nodes without a GPU too, where it never gets to its tools. */
	if (process->loaded_hsa_runtime && !process->loaded_agent &&
	    !access(AGENT_HSA_DEVICE, F_OK))
		recording_note_of(recording, process, "ROCm: " AGENT_HSA_SKIPPED_NOTE);
	if (process->loaded_ze_driver && !process->loaded_ze_entry)
		recording_note_of(
			recording, process,
			"A process loaded Level Zero without the agent, so any GPU work of its is "
			"unseen: record without --no-agent, and keep " ZE_ENTRY_VARIABLE
			"=1 and the start of LD_LIBRARY_PATH; or, with a loader from conda, "
			"add " AGENT_FILE_NAME " to LD_PRELOAD.");
	if ((process->loaded_opencl_driver || process->loaded_cuda_driver ||
	     process->loaded_ze_driver || process->loaded_hsa_runtime) &&
	    process->loaded_agent && !process->has_agent)
		recording_note_of(
			recording, process,
			"The agent of a process could not reach the collector, so its GPU "
			"work is unseen: record inside the job's network namespace, keep "
			"RANKFLAME_COLLECTOR in its environment, and allow ulimit -f 4100.");
}

static bool has_c_library(const struct address_space *space)
{
	for (size_t i = 0; i < space->mappings->len; i++) {
		const char *path = address_space_at(space, i)->binary->path;

		if (is_named(path, "libc.so") || is_named(path, "libc-"))
			return true;
	}
	return false;
}

static void check_heap(struct recording *recording, const struct process *process)
{
	if (!process->program_count || !process->epoch || !process->space->mappings->len)
		return;
	if (!has_c_library(process->space))
		recording_note_of(recording, process,
				  HEAP_UNSEEN_NOTE
				  "%s has no shared glibc, and so an allocator of its "
				  "own. Its memory counts as mapped.",
				  process->row.name);
	else if (!recording->is_attached && !process->has_heap_agent)
		recording_note_of(recording, process,
				  HEAP_UNSEEN_NOTE
				  "%s ran without " HEAP_AGENT_FILE_NAME
				  ": keep LD_PRELOAD in its environment. Its memory "
				  "counts as mapped.",
				  process->row.name);
}

/* Where probes fail, their source says so. */
void unseen_check_process(struct recording *recording, const struct process *process)
{
	if (recording->heap_interval)
		check_heap(recording, process);
	if (!recording->is_attached)
		check_agent(recording, process);
	else if (process->has_launches)
		recording_note_of(
			recording, process,
			"Attached, launches are counted but not timed, transfers are "
			"unseen, and a kernel whose creation was not seen is kernel@<handle>. "
			"For device times and all names, start the job with rankflame record "
			"-- COMMAND.");
}
