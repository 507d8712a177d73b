/* check_runtimes.c - launch OpenCL and CUDA kernels under both kinds of recording; find the rest.
 */
#include <unistd.h>

#include "agent_channel.h"
#include "doctor/checkup.h"
#include "doctor/trial_child.h"

static const struct runtime {
	const char *launched, *attached; /* the names of its parts */
	const char *task, *vendors_tool;
} runtimes[] = {
	{ "OpenCL", "OpenCL, attached", TASK_OPENCL, "clinfo" },
	{ "CUDA", "CUDA, attached", TASK_CUDA, "nvidia-smi" },
};

/* These take only compiled kernels, of which doctor has none. */
static const struct untried_runtime {
	const char *name, *libraries[3];
	const char *device; /* or NULL */
} untried_runtimes[] = {
	{ "HIP",
	  { "libhsa-runtime64.so.1", "/opt/rocm/lib/libhsa-runtime64.so.1" },
	  AGENT_HSA_DEVICE },
	{ "Level Zero", { "libze_intel_gpu.so.1" }, NULL },
};

static uint64_t count_kernels(const struct profile *profile, enum metric metric)
{
	uint64_t count = 0;

	for (guint i = 0; i < profile->ranks->len; i++)
		for_each_total (total, profile_rank_at(profile, i))
			if (total->metric == metric && !is_timed_by(total, TIMING_DRIVER))
				count += total->count;
	return count;
}

static void record_kernels(struct checkup *checkup, const struct runtime *runtime,
			   enum trial_way way, const char *where)
{
	bool is_attached = way == TRIAL_ATTACHED;
	const char *name = is_attached ? runtime->attached : runtime->launched;
	struct trial trial = trial_run(&checkup->setting, way, runtime->task,
				       is_attached ? SUBJECT_PROBED : NULL);

	if (!trial.profile) {
		checkup_add(checkup, name, PART_FAILS, "%s", trial.trouble.text);
	} else {
		uint64_t count =
			count_kernels(trial.profile, is_attached ? METRIC_GPU_CALL : METRIC_GPU);
		bool works = count == TRIAL_LAUNCHES;
		g_autofree char *caveats = trial_caveats(&trial);

		checkup_add(checkup, name, works ? PART_WORKS : PART_FAILS,
			    "%d kernels %s, of which %d were %s%s%s", TRIAL_LAUNCHES, where,
			    (int)count, is_attached ? "counted" : "timed", works ? "" : ". ",
			    works ? "" : caveats);
	}
	trial_release(&trial);
}

/* The unrecorded run tells a broken runtime from a broken profiler. */
static void check_runtime(struct checkup *checkup, const struct runtime *runtime)
{
	struct trial bare = trial_run(&checkup->setting, TRIAL_UNRECORDED, runtime->task, NULL);
	const char *outcome = bare.outcome ?: "";

	if (g_str_has_prefix(outcome, OUTCOME_ABSENT)) {
		checkup_add(checkup, runtime->launched, PART_ABSENT, "%s", outcome);
	} else if (!g_str_has_prefix(outcome, OUTCOME_RAN)) {
		checkup_add(checkup, runtime->launched, PART_FAILS,
			    "even unrecorded, %s. See whether %s works",
			    *outcome ? outcome : bare.trouble.text, runtime->vendors_tool);
	} else if (!checkup->launched.profile) {
		checkup_add(checkup, runtime->launched, PART_FAILS, NEEDS_RECORDING);
	} else {
		record_kernels(checkup, runtime, TRIAL_LAUNCHED, outcome);
		if (checkup->can_attach)
			record_kernels(checkup, runtime, TRIAL_ATTACHED, outcome);
		else if (checkup->lacks_bpf)
			checkup_add(checkup, runtime->attached, PART_LIMITED, NEEDS_BPF);
		else
			checkup_add(checkup, runtime->attached, PART_FAILS,
				    "mend what 'Attaching' says first");
	}
	trial_release(&bare);
}

static bool can_load_any(const struct checkup *checkup, const char *const *libraries)
{
	bool found = false;

	for (; *libraries && !found; libraries++) {
		struct trial trial =
			trial_run(&checkup->setting, TRIAL_UNRECORDED, TASK_LOAD, *libraries);

		found = trial.outcome != NULL;
		trial_release(&trial);
	}
	return found;
}

static void find_runtime(struct checkup *checkup, const struct untried_runtime *runtime)
{
	if (!can_load_any(checkup, runtime->libraries))
		checkup_add(checkup, runtime->name, PART_ABSENT, "there is no %s",
			    *runtime->libraries);
	else if (runtime->device && access(runtime->device, F_OK))
		checkup_add(checkup, runtime->name, PART_ABSENT, "there is no %s", runtime->device);
	else if (!checkup->launched.profile)
		checkup_add(checkup, runtime->name, PART_FAILS, NEEDS_RECORDING);
	else
		checkup_add(checkup, runtime->name, PART_WORKS,
			    "%s loads. No kernel was tried: record a short job, and look for its "
			    "kernels in the summary",
			    *runtime->libraries);
}

void check_runtimes(struct checkup *checkup)
{
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		check_runtime(checkup, &runtimes[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(untried_runtimes); i++)
		find_runtime(checkup, &untried_runtimes[i]);
}
