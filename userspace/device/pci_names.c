#include "device/pci_names.h"

#include <stdio.h>
#include <string.h>

static const char *const lists[] = { "/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids",
				     "/usr/share/pci.ids" };

static const char *vendor_name(unsigned int vendor)
{
	switch (vendor) {
	case PCI_VENDOR_AMD:
		return "AMD";
	case PCI_VENDOR_INTEL:
		return "Intel";
	case PCI_VENDOR_NVIDIA:
		return "NVIDIA";
	default:
		return "GPU";
	}
}

/* A vendor's line begins with its id, and those of its models, below it, with a tab and theirs. */
static char *find_model(FILE *list, const struct gpu *gpu)
{
	g_autofree char *vendor = g_strdup_printf("%04x ", gpu->vendor);
	g_autofree char *model = g_strdup_printf("\t%04x ", gpu->model);
	g_autofree char *line = NULL;
	bool is_in_vendor = false;
	size_t size = 0;

	while (getline(&line, &size, list) > 0) {
		if (g_ascii_isalnum(*line))
			is_in_vendor = g_str_has_prefix(line, vendor);
		else if (is_in_vendor && g_str_has_prefix(line, model))
			return g_strdup(g_strstrip(line + strlen(model)));
	}
	return NULL;
}

char *pci_name(const struct gpu *gpu)
{
	g_autofree char *model = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(lists) && !model; i++) {
		FILE *list = fopen(lists[i], "re");

		if (!list)
			continue;
		model = find_model(list, gpu);
		fclose(list);
	}
	if (!model)
		model = g_strdup_printf("%04x:%04x", gpu->vendor, gpu->model);
	return g_strdup_printf("%s %s", vendor_name(gpu->vendor), model);
}
