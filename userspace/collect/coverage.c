#include "collect/coverage.h"

#include <math.h>

#include "base/clock.h"
#include "process/place.h"

/* With fewer, a rate is mostly chance. */
#define PERIODS_FOR_A_RATE 10
/* With more, a note for each would crowd the others out of the summary. */
#define NODES_NAMED_MAX 4

void coverage_note_way(struct recording *recording, enum way way)
{
	recording_note(
		recording,
		WAY_NOTE "%s. That leaves out the kernel's frames, GPU drivers' jobs%s. For those, "
			 "record with sudo or have the daemon installed%s.",
		way == WAY_PERF ? "by perf events" : "by a timer in each thread",
		recording->has_memory
			? ", the stacks of mapped and touched memory, and a peak in a "
			  "process's last moments"
			: "",
		way == WAY_PERF ? ""
				: "; kernel.perf_event_paranoid=2 would allow perf events, which "
				  "need no preloaded library");
}

/* To two digits, so that the nodes of a job have a few such notes between them. */
static double round_rate(double hz)
{
	double unit = hz < 100 ? 1 : pow(10, floor(log10(hz)) - 1);

	return round(hz / unit) * unit;
}

static char *name_node(const struct place *place)
{
	if (!place || place->size <= place->local_size)
		return g_strdup("");
	return g_strconcat(" on ",
			   place->size / place->local_size > NODES_NAMED_MAX ? "one or more nodes"
									     : g_get_host_name(),
			   NULL);
}

void coverage_report(struct coverage *coverage, struct recording *recording, enum loss loss)
{
	if (coverage->is_reported)
		return;
	coverage->is_reported = true;

	g_autofree char *where = name_node(recording->place);

	if (coverage->cpu_ns >= coverage->sampled_ns + recording->period_ns)
		recording_count_loss(recording, 0, loss,
				     (coverage->cpu_ns - coverage->sampled_ns) / NS_PER_MS);
	if (coverage->cpu_ns >= PERIODS_FOR_A_RATE * recording->period_ns)
		recording_note(
			recording,
			"The rate reached%s was about %.0f samples for each second of CPU "
			"time, of %.0f asked for.",
			where,
			round_rate((double)coverage->samples * NS_PER_S / (double)coverage->cpu_ns),
			(double)NS_PER_S / (double)recording->period_ns);
}
