/* gpu_callers.h - the frame of a stack that a programmer knows, outside a GPU runtime's innards. */
#pragma once

#include "analyze/profile.h"

/* Of a sample: its MPI call, its call of a GPU runtime, or else its responsible function. */
const struct frame *host_function_of(const struct path *path);

/* Of a transfer or a wait: the call that the program made, where the agent saw one within it. */
const struct frame *gpu_call_of(const struct path *operation);

/* Of an operation or a wait: the function that asked the runtime for it; NULL if not known. */
const struct frame *gpu_caller_of(const struct path *operation);
