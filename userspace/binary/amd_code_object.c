#include "binary/amd_code_object.h"

#include <elf.h>
#include <sys/param.h>

#include "base/cursor.h"

struct image {
	struct cursor bytes;
	Elf64_Ehdr header;
};

static bool read_header(struct image *image)
{
	struct cursor cursor = image->bytes;
	const Elf64_Ehdr *header = &image->header;

	return cursor_read(&cursor, &image->header, sizeof(*header)) &&
	       memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
	       header->e_machine == EM_AMDGPU && header->e_shentsize == sizeof(Elf64_Shdr);
}

static bool read_section(const struct image *image, uint32_t number, Elf64_Shdr *section)
{
	struct cursor cursor = cursor_from(image->bytes, image->header.e_shoff);

	cursor_take(&cursor, (uint64_t)number * sizeof(*section));
	return number < image->header.e_shnum && cursor_read(&cursor, section, sizeof(*section));
}

static struct cursor contents(const struct image *image, const Elf64_Shdr *section)
{
	struct cursor cursor = cursor_from(image->bytes, section->sh_offset);

	return section->sh_type == SHT_NOBITS ? cursor_over(NULL, 0)
					      : cursor_take(&cursor, section->sh_size);
}

/* Every descriptor is exported, so stripping leaves it. */
static bool find_exports(const struct image *image, Elf64_Shdr *table)
{
	for (uint32_t i = 0; read_section(image, i, table); i++)
		if (table->sh_type == SHT_DYNSYM)
			return true;
	return false;
}

static bool read_descriptor(const struct image *image, const Elf64_Sym *symbol,
			    struct amd_descriptor *descriptor)
{
	Elf64_Shdr home;

	if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT || symbol->st_shndx == SHN_UNDEF ||
	    !read_section(image, symbol->st_shndx, &home))
		return false;

	struct cursor cursor = cursor_from(contents(image, &home), symbol->st_value - home.sh_addr);

	return cursor_read(&cursor, descriptor, sizeof(*descriptor));
}

/* The limit keeps many symbols that share one endless name from taking for ever. */
static const char *read_name(struct cursor names, const Elf64_Sym *symbol)
{
	struct cursor rest = cursor_from(names, symbol->st_name);
	struct cursor name = cursor_take(&rest, MIN(cursor_left(&rest), AGENT_TEXT_MAX));

	return cursor_string(&name);
}

bool amd_code_object_read(const void *bytes, size_t size,
			  void (*found)(const struct amd_code_kernel *kernel, void *context),
			  void *context)
{
	struct image image = { .bytes = cursor_over(bytes, size) };
	Elf64_Shdr table, strings;
	Elf64_Sym symbol;

	if (!read_header(&image) || !find_exports(&image, &table) ||
	    !read_section(&image, table.sh_link, &strings))
		return false;

	struct cursor symbols = contents(&image, &table), names = contents(&image, &strings);
	struct amd_code_kernel kernel = { .target = amd_target_of_flags(image.header.e_flags) };

	if (symbols.failed || names.failed)
		return false;
	while (cursor_read(&symbols, &symbol, sizeof(symbol))) {
		if (!read_descriptor(&image, &symbol, &kernel.descriptor))
			continue;
		kernel.name = read_name(names, &symbol);
		kernel.name_length = kernel.name ? amd_kernel_name_length(kernel.name) : 0;
		kernel.address = symbol.st_value;
		if (kernel.name_length)
			found(&kernel, context);
	}
	return true;
}
