/* device_uses.h - store each process's share of a GPU, and say whose kernels go unseen. */
#pragma once

#include "collect/recording.h"
#include "device/shares.h"

struct device_uses;

struct device_uses *device_uses_new(struct recording *recording);
void device_uses_free(struct device_uses *uses);

/* device is an id, or 0 if not known. The share replaces the one before. */
void device_uses_set(struct device_uses *uses, const struct process *process, uint32_t device,
		     const struct gpu_share *share);

/* Stores what has changed, and concludes for the processes that are about to be forgotten. */
void device_uses_account(struct device_uses *uses, bool is_last);

/* For a new window, in which busy times count from zero. */
void device_uses_restate(struct device_uses *uses);
