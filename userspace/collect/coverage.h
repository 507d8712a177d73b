/* coverage.h - say what a way without BPF leaves out, and how much of the CPU time it sampled. */
#pragma once

#include "collect/recording.h"
#include "collect/way.h"

/* How the note on the way begins, by which doctor knows it. */
#define WAY_NOTE "Sampled without BPF, "

struct coverage {
	uint64_t cpu_ns; /* by the kernel's count */
	uint64_t sampled_ns, samples;
	bool is_reported;
};

static inline void coverage_add(struct coverage *coverage, uint64_t weight_ns)
{
	coverage->sampled_ns += weight_ns;
	coverage->samples++;
}

void coverage_note_way(struct recording *recording, enum way way);

/* For the end of the recording. The time that no sample stands for is counted as loss. */
void coverage_report(struct coverage *coverage, struct recording *recording, enum loss loss);
