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

void unseen_check_mapping(struct recording *recording, struct process *process, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	for (size_t i = 0; i < G_N_ELEMENTS(unsupported); i++)
		if (g_str_has_prefix(name, unsupported[i].library))
			recording_note(recording,
				       "The job loaded %s. GPU work done through it is unseen: "
				       "only OpenCL's is recorded.",
				       unsupported[i].runtime);
	for (size_t i = 0; i < G_N_ELEMENTS(opencl_drivers); i++)
		process->loaded_opencl_driver |= g_str_has_prefix(name, opencl_drivers[i]);
	process->loaded_agent |= g_str_has_prefix(name, AGENT_FILE_NAME);
}

void unseen_check_process(struct recording *recording, const struct process *process)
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
