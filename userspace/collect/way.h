/* way.h - the ways to sample, the best first. */
#pragma once

enum way {
	WAY_BPF,
	WAY_DAEMON, /* BPF, in a collector that the daemon runs for the caller */
	WAY_PERF,
	WAY_TIMER,
	WAY_COUNT,
	WAY_BEST = WAY_COUNT, /* the first that is allowed */
};

/* How the note on a lesser way begins, by which doctor knows it. */
#define WAY_NOTE "Sampled without BPF, "

/* As --sampler takes it, and as run.sampler stores it. */
static inline const char *way_name(enum way way)
{
	static const char *const names[] = { "bpf", "daemon", "perf", "timer", "auto" };

	return names[way];
}
