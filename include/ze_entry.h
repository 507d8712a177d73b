/* ze_entry.h - how the Level Zero loader comes to load the agent. */
#pragma once

#include <stdint.h>

/* Beside the agent. It holds the entry alone, since the job gets it in LD_LIBRARY_PATH. */
#define ZE_ENTRY_FOLDER "ze-entry"
#define ZE_ENTRY_FILE_NAME "libze_validation_layer.so.1"
#define ZE_ENTRY_VARIABLE "ZE_ENABLE_VALIDATION_LAYER"
#define ZE_TRACING_VARIABLE "ZE_ENABLE_TRACING_LAYER"

#define ZE_VERSION_OF(major, minor) ((major) << 16 | (minor))
#define ZE_MAJOR_OF(version) ((version) >> 16)
#define ZE_MINOR_OF(version) ((version)&0xffff)
#define ZE_KNOWN_MAJOR 1

/* The agent's. loader is a handle from dlopen(), and version is that of its API. */
void rankflame_start_level_zero(void *loader, uint32_t version);
