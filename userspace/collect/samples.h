/* samples.h - turn the events in the sampler's rings into records. It needs no BPF itself. */
#pragma once

#include "collect/ring.h"
#include "collect/source.h"

struct samples;

struct samples *samples_new(struct recording *recording);
void samples_free(struct samples *samples);

void samples_drain(struct samples *samples, struct ring *ring, struct timeline *timeline);

/* Records a sample of any sampler's, once its stack is known. thread is an id in the store. */
void samples_put(struct recording *recording, struct process *process, uint32_t thread,
		 uint64_t time_ns, uint64_t weight_ns, const struct raw_stack *raw);

/* Tops up the number of pages that slices may take, while the sampler spends it. */
void samples_refill_budget(struct samples *samples, int64_t *pages);
