#include "binary/amd_listing.h"

#include <elf.h>
#include <string.h>

#include "base/text.h"
#include "binary/amd_code_object.h"

static void keep(const struct amd_code_kernel *kernel, void *kernels)
{
	g_array_append_vals(kernels, kernel, 1);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct amd_code_kernel *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

GVariant *amd_listing_read(int fd, uint64_t start, uint64_t end)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
	g_autoptr(GArray) kernels = g_array_new(false, false, sizeof(struct amd_code_kernel));

	end = file ? MIN(end, g_mapped_file_get_length(file)) : 0;
	if (start >= end)
		return NULL;

	const char *bytes = g_mapped_file_get_contents(file) + start;

	if (!amd_code_object_read(bytes, end - start, keep, kernels))
		return NULL;

	GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(tayay)"));
	Elf64_Ehdr header;

	g_array_sort(kernels, compare_addresses);
	for (guint i = 0; i < kernels->len; i++) {
		const struct amd_code_kernel *kernel =
			&g_array_index(kernels, struct amd_code_kernel, i);
		g_autofree char *name = g_strndup(kernel->name, kernel->name_length);

		g_variant_builder_add(&list, "(t^ay@ay)", kernel->address, name,
				      g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE,
								&kernel->descriptor,
								sizeof(kernel->descriptor), 1));
	}
	memcpy(&header, bytes, sizeof(header));
	return g_variant_new("(ua(tayay))", header.e_flags, &list);
}

static bool read_kernel(GVariant *entry, uint32_t flags, struct amd_listed_kernel *kernel)
{
	g_autoptr(GVariant) descriptor = NULL;
	const char *name;

	g_variant_get(entry, "(t^&ay@ay)", NULL, &name, &descriptor);
	if (!*name || g_variant_get_size(descriptor) != sizeof(kernel->descriptor))
		return false;
	g_variant_store(descriptor, &kernel->descriptor);
	kernel->name = text_printable(name);
	kernel->target = amd_target_of_flags(flags);
	return true;
}

bool amd_listing_find(GVariant *listing, uint64_t address, struct amd_listed_kernel *kernel)
{
	g_autoptr(GVariant) list = NULL;
	uint32_t flags;

	g_variant_get(listing, "(u@a(tayay))", &flags, &list);
	for (size_t low = 0, high = g_variant_n_children(list); low < high;) {
		size_t middle = low + (high - low) / 2;
		g_autoptr(GVariant) entry = g_variant_get_child_value(list, middle);
		uint64_t found;

		g_variant_get_child(entry, 0, "t", &found);
		if (found == address)
			return read_kernel(entry, flags, kernel);
		if (found < address)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}
