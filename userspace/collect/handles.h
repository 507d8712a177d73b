/*
 * handles.h - the names of one process's kernels, queues and devices, as far as calls told them.
 *
 * A driver gives a freed handle to another object, so a name must go when its object may have. For
 * that, references are counted from 1 when a handle is first seen, which is never too many.
 */
#pragma once

#include <stdint.h>

struct handles;

struct handles *handles_new(void);
void handles_free(struct handles *handles);
void handles_forget_all(struct handles *handles);

/* The first two are of a new object. An empty name is one that is not known. */
void handles_create(struct handles *handles, uint64_t handle, const char *name);
void handles_derive(struct handles *handles, uint64_t handle, uint64_t source);
void handles_learn(struct handles *handles, uint64_t handle, const char *name);

void handles_retain(struct handles *handles, uint64_t handle);
void handles_release(struct handles *handles, uint64_t handle);

/* A kernel's size of group, where that is no part of a launch. NULL if it is not known. */
void handles_set_group(struct handles *handles, uint64_t handle, const uint32_t group[3]);
const uint32_t *handles_group(const struct handles *handles, uint64_t handle);

/* Ready to show, and valid until the next change. NULL if it is not known. */
const char *handles_name(const struct handles *handles, uint64_t handle);
