#include "binary/frame_entries.h"

#include <dwarf.h>

#define ENCODING_FORMAT 0x0f

struct frame_section {
	struct elf_file *file;
	struct cursor bytes;
	uint64_t address;
	bool is_debug_frame;
	bool end_is_unknown; /* the bytes run on past the last entry */
	uint64_t fde_count;  /* in that case how many there are, or 0 if a terminator must tell */
	GHashTable *cies;    /* by offset; NULL for one that cannot be read */
	struct frame_entries *entries;
};

struct entry {
	struct cursor body;
	bool is_cie;
	uint64_t cie_offset;
};

static uint64_t read_encoded(struct cursor *in, uint8_t encoding)
{
	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_uleb128:
		return cursor_uleb(in);
	case DW_EH_PE_sleb128:
		return cursor_sleb(in);
	case DW_EH_PE_udata2:
		return cursor_unsigned(in, 2);
	case DW_EH_PE_sdata2:
		return cursor_signed(in, 2);
	case DW_EH_PE_udata4:
		return cursor_unsigned(in, 4);
	case DW_EH_PE_sdata4:
		return cursor_signed(in, 4);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_unsigned(in, 8);
	default:
		cursor_fail(in);
		return 0;
	}
}

/* here is the address at which the value itself is loaded. */
static uint64_t read_address(struct cursor *in, uint8_t encoding, uint64_t here)
{
	uint64_t value = read_encoded(in, encoding);

	if ((encoding & ~ENCODING_FORMAT) == DW_EH_PE_pcrel)
		return here + value;
	if (encoding & ~ENCODING_FORMAT)
		cursor_fail(in);
	return value;
}

/* An entry with an empty body is a terminator. */
static bool read_entry(const struct frame_section *section, struct cursor *in, struct entry *entry)
{
	uint64_t length = cursor_unsigned(in, 4);
	bool is_wide = length == UINT32_MAX;

	if (is_wide)
		length = cursor_unsigned(in, 8);
	*entry = (struct entry){ .body = cursor_take(in, length) };
	if (in->failed || !length)
		return !in->failed;

	uint64_t id_offset = entry->body.at - section->bytes.at;
	size_t id_size = is_wide && section->is_debug_frame ? 8 : 4;
	uint64_t id = cursor_unsigned(&entry->body, id_size);

	entry->is_cie = id == (section->is_debug_frame ? UINT64_MAX >> (64 - 8 * id_size) : 0);
	entry->cie_offset = section->is_debug_frame ? id : id_offset - id;
	return !entry->body.failed;
}

static bool read_augmentation(struct cursor *in, const char *letters, struct cie *cie)
{
	if (*letters != 'z')
		return !*letters;
	cie->has_augmentation_data = true;

	struct cursor data = cursor_take(in, cursor_uleb(in));

	for (letters++; *letters; letters++) {
		if (*letters == 'R')
			cie->address_encoding = cursor_byte(&data);
		else if (*letters == 'P')
			read_encoded(&data, cursor_byte(&data));
		else if (*letters == 'L')
			cursor_byte(&data);
		else if (*letters == 'S')
			cie->is_signal_frame = true;
		else
			return !strchr(letters, 'R');
	}
	return !data.failed;
}

static bool read_cie(struct cursor in, struct cie *cie)
{
	uint8_t version = cursor_byte(&in);
	const char *augmentation = cursor_string(&in);

	if (!augmentation || (version != 1 && version != 3 && version != 4))
		return false;
	/* 8-byte addresses and no segments. */
	if (version == 4 && !cursor_accept(&in, BYTES("\x08\x00")))
		return false;
	cie->code_factor = cursor_uleb(&in);
	cie->data_factor = cursor_sleb(&in);
	cie->return_column = version == 1 ? cursor_byte(&in) : cursor_uleb(&in);
	if (!read_augmentation(&in, augmentation, cie))
		return false;
	cie->instructions = in;
	return !in.failed;
}

static const struct cie *find_cie(struct frame_section *section, uint64_t offset)
{
	struct cursor in = cursor_from(section->bytes, offset);
	struct cie cie = { 0 };
	struct entry entry;
	void *kept = NULL;

	if (g_hash_table_lookup_extended(section->cies, GSIZE_TO_POINTER(offset), NULL, &kept))
		return kept;
	if (read_entry(section, &in, &entry) && entry.is_cie && read_cie(entry.body, &cie)) {
		kept = g_memdup2(&cie, sizeof(cie));
		g_ptr_array_add(section->entries->cies, kept);
	}
	g_hash_table_insert(section->cies, GSIZE_TO_POINTER(offset), kept);
	return kept;
}

static bool add_fde(struct frame_section *section, struct entry *entry)
{
	struct fde fde = { .cie = find_cie(section, entry->cie_offset) };
	struct cursor *in = &entry->body;

	if (!fde.cie)
		return false;

	uint64_t here = section->address + (in->at - section->bytes.at);
	uint64_t address = read_address(in, fde.cie->address_encoding, here);
	uint64_t size = read_encoded(in, fde.cie->address_encoding);

	if (fde.cie->has_augmentation_data)
		cursor_take(in, cursor_uleb(in));
	if (in->failed)
		return false;
	fde.instructions = in->at;
	fde.instructions_end = in->end;
	/* The linker leaves the entries of functions that it discarded, at address 0. */
	if (address && size && elf_file_code_range(section->file, address, size, &fde.code))
		g_array_append_val(section->entries->fdes, fde);
	return true;
}

static void read_section(struct frame_section *section)
{
	g_autoptr(GHashTable) cies = g_hash_table_new(NULL, NULL);
	struct cursor in = section->bytes;
	struct entry entry;
	uint64_t fde_count = 0;
	bool is_sound = true;

	section->cies = cies;
	while (cursor_left(&in)) {
		const uint8_t *start = in.at;

		if (!read_entry(section, &in, &entry)) {
			is_sound = false;
			break;
		}
		if (in.at - start == 4) {
			if (section->end_is_unknown)
				break;
		} else if (!entry.is_cie) {
			is_sound &= add_fde(section, &entry);
			if (++fde_count == section->fde_count)
				break;
		}
	}
	section->cies = NULL;
	if (!is_sound)
		elf_file_note_damage(section->file, "unwind data");
}

/* As the C++ runtime finds it: through .eh_frame_hdr, which has a segment of its own. */
static bool locate_by_segment(struct frame_section *section)
{
	const GElf_Phdr *segment = elf_file_segment(section->file, PT_GNU_EH_FRAME);

	if (!segment || !segment->p_filesz)
		return false;

	struct cursor in = elf_file_at(section->file, segment->p_vaddr);
	uint8_t version = cursor_byte(&in), address_encoding = cursor_byte(&in);
	uint8_t count_encoding = cursor_byte(&in);

	cursor_byte(&in); /* the encoding of the search table */
	section->address = read_address(&in, address_encoding, segment->p_vaddr + 4);
	section->bytes = elf_file_at(section->file, section->address);
	if (in.failed || version != 1 || section->bytes.failed) {
		elf_file_note_damage(section->file, "unwind data");
		return false;
	}
	section->end_is_unknown = true;
	section->fde_count =
		count_encoding == DW_EH_PE_omit ? 0 : read_encoded(&in, count_encoding);
	return true;
}

static bool locate_by_section(struct frame_section *section)
{
	GElf_Shdr header;

	if (!elf_file_section(section->file, ".eh_frame", &header))
		return false;

	struct cursor loaded = elf_file_at(section->file, header.sh_addr);

	section->address = header.sh_addr;
	section->bytes = cursor_take(&loaded, header.sh_size);
	return !section->bytes.failed;
}

/* GLib's sort is stable, so of two entries for one function that of .eh_frame is kept. */
static void sort_without_overlaps(GArray *array)
{
	struct fde *fdes = (struct fde *)array->data;
	guint kept = 0;

	g_array_sort(array, compare_starts);
	for (guint i = 0; i < array->len; i++) {
		if (kept && fdes[kept - 1].code.start == fdes[i].code.start)
			continue;
		if (kept)
			fdes[kept - 1].code.end = MIN(fdes[kept - 1].code.end, fdes[i].code.start);
		fdes[kept++] = fdes[i];
	}
	g_array_set_size(array, kept);
}

struct frame_entries frame_entries_read(struct elf_file *file)
{
	struct frame_entries entries = { g_array_new(false, false, sizeof(struct fde)),
					 g_ptr_array_new_with_free_func(g_free) };
	struct frame_section eh_frame = { .file = file, .entries = &entries };
	struct frame_section debug_frame = { .file = file,
					     .entries = &entries,
					     .bytes = elf_file_section_bytes(file, ".debug_frame"),
					     .is_debug_frame = true };

	if (locate_by_section(&eh_frame) || locate_by_segment(&eh_frame))
		read_section(&eh_frame);
	read_section(&debug_frame);
	sort_without_overlaps(entries.fdes);
	return entries;
}

void frame_entries_release(struct frame_entries *entries)
{
	g_array_unref(entries->fdes);
	g_ptr_array_unref(entries->cies);
}
