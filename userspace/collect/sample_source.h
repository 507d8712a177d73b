/* sample_source.h - CPU samples, from the BPF sampler. */
#pragma once

#include "base/error.h"
#include "collect/cpu_timers.h"
#include "collect/source.h"

struct bpf_object;
struct sampler_bpf;

/* The sampler holds the unwind pool and the set of targets, so it is loaded before all else. */
struct sampler {
	struct sampler_bpf *bpf;
	uint64_t *pool_words;
	int64_t *slice_budget;
	int targets_fd;
};

int sampler_load(struct sampler *sampler, struct error *err);
/* Accepts a sampler of zeros. */
void sampler_unload(struct sampler *sampler);

/* While it is paused, ticks take no samples. */
void sampler_pause(const struct sampler *sampler, bool is_paused);

/* For an object that is open and not yet loaded. Returns a negative errno on failure. */
int sampler_share_maps(const struct sampler *sampler, struct bpf_object *object);

/* The sampler runs on timers (cpu_timers.h) until they are closed. */
int sample_source_open(struct recording *recording, const struct sampler *sampler,
		       const struct cpu_timers *timers, struct source **opened, struct error *err);
