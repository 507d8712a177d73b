#include "collect/closing_notes.h"

#include "analyze/rank_list.h"

#define RANGES_LISTED_MAX 8

static void note_survivors(struct recording *recording)
{
	const GPtrArray *current = recording->processes->current;
	unsigned int count = 0;

	for (size_t i = 0; i < current->len; i++) {
		const struct process *process = current->pdata[i];

		count += !process->forget_ns && !process->is_left_out;
	}
	if (count)
		recording_note(
			recording,
			"%u of the job's processes outlived the recording, and what they did "
			"after it is unseen.",
			count);
}

static void note_privileged(struct recording *recording)
{
	if (recording->processes->has_lost_to_privileges)
		recording_note(
			recording,
			"What the job ran as another user or with privileges is unseen, since "
			"the daemon records only your own processes: record with sudo.");
}

static void note_chosen_ranks(struct recording *recording, const GArray *ranks)
{
	g_autofree char *list = rank_list_format(ranks, RANGES_LISTED_MAX);

	recording_note(recording,
		       "It was recorded with --ranks %s, so all other processes are unseen.", list);
}

void closing_notes_put(struct recording *recording, const struct collector_options *options)
{
	if (options->scope->kind == SCOPE_COMMAND)
		note_survivors(recording);
	note_privileged(recording);
	if (options->ranks)
		note_chosen_ranks(recording, options->ranks);
}
