/* pci_names.h - name a GPU whose driver will not, from the system's list of PCI ids. */
#pragma once

#include "device/gpu.h"

/* For g_free(). Without the list, or an entry in it, the name is like "Intel 8086:0bd5". */
char *pci_name(const struct gpu *gpu);
