/* samples.h - turn the events in the sampler's rings into records. It needs no BPF itself. */
#pragma once

#include "collect/ring.h"
#include "collect/source.h"

struct samples;

struct samples *samples_new(struct recording *recording);
void samples_free(struct samples *samples);

void samples_drain(struct samples *samples, struct ring *ring, struct timeline *timeline);

/* Tops up the number of pages that slices may take, while the sampler spends it. */
void samples_refill_budget(struct samples *samples, int64_t *pages);
