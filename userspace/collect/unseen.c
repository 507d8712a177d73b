#include "collect/unseen.h"

#include <string.h>

static const struct {
	const char *library, *runtime;
} unsupported[] = {
	{ "libcuda.so", "CUDA" },
	{ "libamdhip64.so", "HIP" },
	{ "libze_intel_gpu.so", "Level Zero" }, /* not its loader, which hwloc loads anywhere */
};

static const char *const opencl_drivers[] = {
	"libpocl.so",	  "libnvidia-opencl.so", "libamdocl64.so",   "libigdrcl.so",
	"libintelocl.so", "libRusticlOpenCL.so", "libMesaOpenCL.so",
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
	for (size_t i = 0; i < G_N_ELEMENTS(unsupported); i++)
		if (is_named(path, unsupported[i].library))
			recording_note(
				recording,
				"The job loaded %s. The kernels launched through it are unseen: "
				"only OpenCL's are recorded.",
				unsupported[i].runtime);
	process->loaded_opencl_driver |= is_opencl_driver(path);
	process->loaded_agent |= is_named(path, AGENT_FILE_NAME);
}

static void check_agent(struct recording *recording, const struct process *process)
{
	if (process->loaded_opencl_driver && !process->loaded_agent)
		recording_note(
			recording,
			"The job loaded OpenCL without the agent, so its GPU work is unseen: "
			"record without --no-agent, keep OPENCL_LAYERS in the job's "
			"environment, and use an OpenCL loader that has layers.");
	if (process->loaded_opencl_driver && process->loaded_agent && !process->has_agent)
		recording_note(recording,
			       "The agent of a process could not reach the collector, so its GPU "
			       "work is unseen: record inside the job's network namespace, keep "
			       "RANKFLAME_COLLECTOR in its environment, and allow ulimit -f 4100.");
}

/* Where probes fail, their source says so. */
void unseen_check_process(struct recording *recording, const struct process *process)
{
	if (!recording->is_attached)
		check_agent(recording, process);
	else if (process->has_launches)
		recording_note(
			recording,
			"Attached, OpenCL launches are counted but not timed, transfers are "
			"unseen, and a kernel whose creation was not seen is kernel@<handle>. "
			"For device times and all names, start the job with rankflame record "
			"-- COMMAND.");
}
