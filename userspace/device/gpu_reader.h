/* gpu_reader.h - read one GPU through its driver, which may hang, without keeping it awake. */
#pragma once

#include "device/gpu.h"

struct gpu_reader;

/* gpu must outlive it. */
struct gpu_reader *gpu_reader_new(const struct gpu *gpu);
void gpu_reader_free(struct gpu_reader *reader);

/* False if this is a moment to leave the GPU alone. */
bool gpu_reader_read(struct gpu_reader *reader, struct gpu_reading *reading);

/* As of the last reading. It grows when a GPU wakes or gets its driver. */
const struct gpu_identity *gpu_reader_identity(const struct gpu_reader *reader);
