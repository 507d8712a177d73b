/* nvidia.h - which GPU /dev/nvidiaN is. */
#pragma once

#include "device/gpu.h"

#define NVIDIA_MAJOR 195
/* Those above it are control devices. */
#define NVIDIA_GPU_MINOR_MAX 247

/* An index into gpus, or NO_GPU. A GPU that is asleep is not asked. */
int nvidia_find_gpu(const GArray *gpus, unsigned int minor);
