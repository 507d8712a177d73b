/* closing_notes.h - what a recording left unseen by choice or by its end, for the summary. */
#pragma once

#include "collect/collector.h"
#include "collect/recording.h"

void closing_notes_put(struct recording *recording, const struct collector_options *options);
