/* check_sampling.c - record a busy child, launched and attached. */
#include "base/clock.h"
#include "collect/way.h"
#include "doctor/checkup.h"
#include "doctor/trial_child.h"
#include "output/units.h"

/* Of the child's CPU time, and of the stacks. A busy virtual machine drops ticks. */
#define SHARE_NEEDED 0.5

static bool judge(struct checkup *checkup, const char *name, const struct trial *trial)
{
	const struct profile *profile = trial->profile;

	if (!profile) {
		checkup_add(checkup, name, PART_FAILS, "%s", trial->trouble.text);
		return false;
	}

	double complete = 1 - (double)profile->cut_samples / MAX(profile->samples, 1);
	bool works = profile->cpu_ns >= SHARE_NEEDED * TRIAL_SPIN_MS * NS_PER_MS &&
		     complete >= SHARE_NEEDED;
	g_autofree char *caveats = trial_caveats(trial);

	checkup_add(checkup, name, works ? PART_WORKS : PART_FAILS,
		    "%s of a child that was busy for %d ms, %s with complete stacks%s%s",
		    format_counted(profile->samples, "sample", "samples").text, TRIAL_SPIN_MS,
		    format_share(profile->samples ? complete : 0).text, works ? "" : ". ",
		    works      ? ""
		    : *caveats ? caveats
			       : "Check kernel.perf_event_max_sample_rate.");
	return works;
}

static void judge_way(struct checkup *checkup)
{
	const struct trial *trial = &checkup->launched;
	const char *limits = trial_note_after(trial, WAY_NOTE);
	const char *way = trial->sampler ?: "unknown";

	checkup->lacks_bpf = limits;
	if (limits)
		checkup_add(checkup, "Sampler", PART_LIMITED, "%s: this user samples %s",
			    way, limits);
	else
		checkup_add(checkup, "Sampler", PART_WORKS, "%s: this user samples with BPF",
way);
}

void check_sampling(struct checkup *checkup)
{
	checkup->launched = trial_run(&checkup->setting, TRIAL_LAUNCHED, TASK_SPIN, NULL);
	judge(checkup, "CPU stacks", &checkup->launched);
	if (checkup->launched.profile)
		judge_way(checkup);
	if (checkup->lacks_bpf) {
		checkup_add(checkup, "Attaching", PART_LIMITED, NEEDS_BPF);
	} else if (checkup->launched.profile) {
		struct trial attached =
			trial_run(&checkup->setting, TRIAL_ATTACHED, TASK_SPIN, NULL);

		checkup->can_attach = judge(checkup, "Attaching", &attached);
		trial_release(&attached);
	} else {
		checkup_add(checkup, "Attaching", PART_FAILS, NEEDS_RECORDING);
	}
}
