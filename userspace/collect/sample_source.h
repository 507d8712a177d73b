/* sample_source.h - CPU samples, from the BPF sampler. */
#pragma once

#include "base/error.h"
#include "collect/source.h"

struct sampler_bpf;

/* The sampler holds the unwind pool and the set of targets, so it is loaded before all else. */
struct sampler {
	struct sampler_bpf *bpf;
	uint64_t *pool_words;
	int targets_fd;
};

int sampler_load(struct sampler *sampler, struct error *err);
/* Accepts a sampler of zeros. */
void sampler_unload(struct sampler *sampler);

/* The sampler runs on timers (cpu_timers.h) until they are closed. */
int sample_source_open(struct recording *recording, const struct sampler *sampler,
		       const GArray *timers, struct source **opened, struct error *err);
