/* drm.h - linux/kfd_ioctl.h wants this, which Debian has only under libdrm's name. */
#pragma once

#include <libdrm/drm.h>
