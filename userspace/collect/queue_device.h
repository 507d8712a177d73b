/* queue_device.h - tell which GPU a queue is on, from where its doorbell is mapped. */
#pragma once

#include <stdint.h>

/* KFD's id of the GPU, or 0. maps is the text of /proc/PID/maps. */
uint32_t queue_device_id(const char *maps, uint64_t doorbell);

/* Its PCI address, for g_free(), or NULL. root is KFD_SYSFS. */
char *queue_device_address(const char *root, uint32_t gpu_id);
