/* doorbell_source.h - the kernels that attached processes give to AMD GPUs, and their times. */
#pragma once

#include "collect/source.h"

/* NULL unless the recording is attached. Nothing is loaded until a process has AMD's runtime. */
struct source *doorbell_source_open(const struct source_parts *parts);
