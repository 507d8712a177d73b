/* SPDX-License-Identifier: GPL-2.0-or-later */
/* buffer_calls.h - what a program may ask of /dev/buffer_gpu. */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

#define BUFFER_SLOTS 8

enum buffer_driver {
	BUFFER_OF_AMDGPU,
	BUFFER_OF_AMDGPU_IN_USER_MEMORY,
	BUFFER_OF_I915,
	BUFFER_OF_XE,
};

struct buffer_request {
	__u32 slot, driver;
	__u64 bytes; /* 0 destroys the slot's buffer */
};

/* 'd' is DRM's type. The second stands for a buffer that a call to KFD makes. */
#define BUFFER_CHANGE _IOW('d', 0x42, struct buffer_request)
#define BUFFER_CHANGE_FOR_KFD _IOW('K', 0x42, struct buffer_request)
