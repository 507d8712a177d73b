/* check_memory.c - record a child that fills one block: by default, and with --heap in both ways.
 */
#include "collect/memory_notes.h"
#include "doctor/checkup.h"
#include "doctor/trial_child.h"
#include "output/units.h"

static uint64_t peak_of(const struct profile *profile, enum memory_kind kind)
{
	uint64_t bytes = 0;

	for (guint i = 0; i < profile->ranks->len; i++)
		for_each_use (use, profile_rank_at(profile, i))
			bytes += use->kind == kind && use->allocated_bytes ? use->peak_bytes : 0;
	return bytes;
}

static void judge_default(struct checkup *checkup, const char *name, const struct trial *trial)
{
	uint64_t mapped = peak_of(trial->profile, MEMORY_MAPPED);
	uint64_t resident = peak_of(trial->profile, MEMORY_RESIDENT);
	bool works = mapped >= TRIAL_BYTES && !trial_note_after(trial, MEMORY_UNSEEN_NOTE);
	const char *cost = trial_note_after(trial, MEMORY_COST_NOTE);
	g_autofree char *caveats = trial_caveats(trial);

	checkup_add(checkup, name, works ? PART_WORKS : PART_FAILS,
		    "of a child that filled %s, %s were seen mapped and %s touched%s%s",
		    format_bytes(TRIAL_BYTES).text, format_bytes((double)mapped).text,
		    format_bytes((double)resident).text, !works ? ". " : cost ? ", " : "",
		    !works ? caveats : cost ?: "");
}

static void judge_heap(struct checkup *checkup, const char *name, const struct trial *trial)
{
	bool works = peak_of(trial->profile, MEMORY_HEAP) >= TRIAL_BYTES;
	g_autofree char *caveats = trial_caveats(trial);

	checkup_add(checkup, name, works ? PART_WORKS : PART_FAILS,
		    "a child's block of %s was %s%s", format_bytes(TRIAL_BYTES).text,
		    works ? "seen" : "missed. ", works ? "" : caveats);
}

static void check(struct checkup *checkup, const char *name, enum trial_way way, bool has_heap)
{
	struct trial_setting setting = checkup->setting;

	if (!checkup->launched.profile) {
		checkup_add(checkup, name, PART_FAILS, NEEDS_RECORDING);
		return;
	}
	if (checkup->lacks_bpf && (way == TRIAL_ATTACHED || !has_heap)) {
		checkup_add(checkup, name, PART_LIMITED, "%s" NEEDS_BPF,
			    has_heap ? "" : "sizes and peaks come from /proc; for their stacks ");
		return;
	}
	setting.has_heap = has_heap;

	struct trial trial = trial_run(&setting, way, TASK_ALLOCATE,
				       way == TRIAL_ATTACHED ? SUBJECT_PROBED : NULL);

	if (!trial.profile)
		checkup_add(checkup, name, PART_FAILS, "%s", trial.trouble.text);
	else
		(has_heap ? judge_heap : judge_default)(checkup, name, &trial);
	trial_release(&trial);
}

void check_memory(struct checkup *checkup)
{
	check(checkup, "Memory", TRIAL_LAUNCHED, false);
	check(checkup, "Heap", TRIAL_LAUNCHED, true);
	check(checkup, "Heap, attached", TRIAL_ATTACHED, true);
}
