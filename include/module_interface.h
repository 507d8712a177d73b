/* SPDX-License-Identifier: GPL-2.0-or-later */
/* module_interface.h - the kernel module works while its device is open. */
#pragma once

#define MODULE_DEVICE_NAME "rankflame"

/* Changes whenever a recording would misread what the module does. */
#define MODULE_INTERFACE 1

/* Reading the device gives this line: the interface, and the number of drivers that are hooked. */
#define MODULE_STATUS_START "interface="
#define MODULE_STATUS_FORMAT MODULE_STATUS_START "%u drivers=%u\n"
#define MODULE_STATUS_SIZE 64
