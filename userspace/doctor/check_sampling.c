/* check_sampling.c - record a busy child: launched, attached, and in each way to sample. */
#include <string.h>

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

/* That a way is refused is no fault of the node's. */
static void try_way(struct checkup *checkup, enum way way)
{
	g_autofree char *name = g_strconcat("Sampler ", way_name(way), NULL);
	struct trial_setting setting = checkup->setting;

	setting.sampler = way_name(way);
	if (!g_strcmp0(checkup->launched.sampler, setting.sampler)) {
		judge(checkup, name, &checkup->launched);
		return;
	}

	struct trial trial = trial_run(&setting, TRIAL_LAUNCHED, TASK_SPIN, NULL);

	if (trial.profile)
		judge(checkup, name, &trial);
	else
		checkup_add(checkup, name, PART_ABSENT, "%s", trial.trouble.text);
	trial_release(&trial);
}

static void check_ways(struct checkup *checkup)
{
	const char *limits = trial_note_after(&checkup->launched, WAY_NOTE);
	const char *chosen = checkup->launched.sampler ?: "unknown";

	/* What root may do says nothing of the ways that others have. */
	if (!strcmp(chosen, way_name(WAY_BPF))) {
		checkup_add(checkup, "Sampler", PART_WORKS,
			    "%s: run doctor without privileges to see which ways users have",
			    chosen);
		return;
	}
	checkup->lacks_bpf = limits;
	checkup_add(checkup, "Sampler", limits ? PART_LIMITED : PART_WORKS,
		    "%s: this user samples %s", chosen, limits ?: "with BPF, through the daemon");
	for (enum way way = 0; way < WAY_COUNT; way++)
		try_way(checkup, way);
}

void check_sampling(struct checkup *checkup)
{
	checkup->launched = trial_run(&checkup->setting, TRIAL_LAUNCHED, TASK_SPIN, NULL);
	judge(checkup, "CPU stacks", &checkup->launched);
	if (checkup->launched.profile)
		check_ways(checkup);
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
