#include "binary/elf_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/cleanup.h"
#include "binary/page_faults.h"
#include "binary/worker.h"

#define CANNOT_BE_READ "cannot be read (%s): check its file system"
#define COPY_STEP_BYTES (1U << 20)
#define SEGMENTS_MAX 1024
#define UNPACKED_SECTION_MAX (UINT64_C(2) << 30)
#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

void elf_file_note_damage(struct elf_file *file, const char *part)
{
	if (!file->damage)
		file->damage = part;
}

int elf_file_describe_damage(const char *part, struct error *err)
{
	return fail(err, -ENOEXEC, "damaged ELF file (cannot read its %s): rebuild or reinstall it",
		    part);
}

char *build_id_text(struct cursor bytes)
{
	if (cursor_left(&bytes) < 2 || cursor_left(&bytes) > BUILD_ID_BYTES_MAX)
		return NULL;

	GString *text = g_string_new(NULL);

	while (cursor_left(&bytes))
		g_string_append_printf(text, "%02x", cursor_byte(&bytes));
	return g_string_free(text, false);
}

static struct cursor file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	struct cursor rest = cursor_from(file->image, offset);

	return cursor_take(&rest, MIN(size, cursor_left(&rest)));
}

static char *find_build_id(struct cursor notes, uint64_t alignment)
{
	const uint8_t *start = notes.at;
	size_t mask = alignment == 8 ? 7 : 3;
	GElf_Nhdr note;

	while (cursor_read(&notes, &note, sizeof(note))) {
		struct cursor owner = cursor_take(&notes, note.n_namesz);

		cursor_take(&notes, (start - notes.at) & mask);

		struct cursor value = cursor_take(&notes, note.n_descsz);

		if (note.n_type == NT_GNU_BUILD_ID && cursor_accept(&owner, BYTES("GNU\0")))
			return build_id_text(value);
		cursor_take(&notes, (start - notes.at) & mask);
	}
	return NULL;
}

/* Sections come first: a separate debug file keeps program headers that no longer fit it. */
static void read_build_id(struct elf_file *file)
{
	file->build_id = find_build_id(elf_file_section_bytes(file, ".note.gnu.build-id"), 4);
	for (guint i = 0; i < file->segments->len && !file->build_id; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (segment->p_type == PT_NOTE)
			file->build_id = find_build_id(
				file_bytes(file, segment->p_offset, segment->p_filesz),
				segment->p_align);
	}
}

static bool read_segments(struct elf_file *file)
{
	struct cursor headers = cursor_from(file->image, file->header.e_phoff);
	GElf_Phdr segment;

	if (file->header.e_phnum > SEGMENTS_MAX)
		return false;
	for (int i = 0; i < file->header.e_phnum; i++) {
		if (!cursor_read(&headers, &segment, sizeof(segment)))
			return false;
		g_array_append_val(file->segments, segment);
	}
	return true;
}

static bool sections_are_sound(const struct elf_file *file)
{
	size_t count, names, size = cursor_left(&file->image);
	GElf_Shdr header;

	if (elf_getshdrnum(file->elf, &count) || !count || elf_getshdrstrndx(file->elf, &names))
		return false;
	for (size_t i = 1; i < count; i++) {
		if (!gelf_getshdr(elf_getscn(file->elf, i), &header) ||
		    !elf_strptr(file->elf, names, header.sh_name))
			return false;
		if (header.sh_type != SHT_NOBITS &&
		    (header.sh_offset > size || header.sh_size > size - header.sh_offset))
			return false;
	}
	return true;
}

static int read_headers(struct elf_file *file, struct error *err)
{
	struct cursor start = file->image;

	if (!cursor_accept(&start, BYTES(ELFMAG)))
		return fail(err, -ENOEXEC, "not an ELF file: only ELF code has names and callers");
	if (elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &file->header))
		return elf_file_describe_damage("header", err);
	/* x86-64 */
	if (file->header.e_machine != EM_X86_64 || file->header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    file->header.e_ident[EI_DATA] != ELFDATA2LSB)
		return fail(err, -ENOEXEC, "not a 64-bit x86 file: build it for x86-64");
	if (!read_segments(file))
		return elf_file_describe_damage("program headers", err);
	if (file->header.e_shoff) {
		file->has_sections = sections_are_sound(file);
		if (!file->has_sections)
			elf_file_note_damage(file, "section headers");
	}
	read_build_id(file);
	return 0;
}

static struct elf_file *new_file(int fd)
{
	struct elf_file *file = g_new0(struct elf_file, 1);

	elf_version(EV_CURRENT);
	file->fd = fd;
	file->segments = g_array_new(false, false, sizeof(GElf_Phdr));
	file->unpacked = g_ptr_array_new_with_free_func(g_free);
	return file;
}

static int open_copy(int taken_fd, struct elf_file **file, struct error *err)
{
	cleanup(close_fd) int fd = taken_fd;
	g_autofree char *bytes = NULL;
	size_t size = 0;
	ssize_t count;

	do {
		bytes = g_realloc(bytes, size + COPY_STEP_BYTES);
		count = pread(fd, bytes + size, COPY_STEP_BYTES, size);
		size += MAX(count, 0);
	} while (count > 0);
	if (count < 0)
		return fail(err, -EIO, CANNOT_BE_READ, strerror(errno));
	return elf_file_open_memory(g_steal_pointer(&bytes), size, file, err);
}

int elf_file_open(int fd, struct elf_file **file, struct error *err)
{
	struct stat status;

	/* libelf needs the size, which FUSE tells only to the user who mounted it. */
	if (fstat(fd, &status))
		return open_copy(fd, file, err);

	cleanup(elf_file_clear) struct elf_file *opened = new_file(fd);
	/* Where it cannot map, libelf reads the file to the heap, whose pages cannot be dropped. */
	void *probe = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	size_t size = 0;

	if (probe == MAP_FAILED)
		return fail(err, -EIO, CANNOT_BE_READ, strerror(errno));
	munmap(probe, 1);
	/* libelf touches the first page before its mapping can be watched. */
	if (pread(fd, &(char){ 0 }, 1, 0) < 0)
		return fail(err, -EIO, CANNOT_BE_READ, strerror(errno));
	opened->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!opened->elf)
		return elf_file_describe_damage("header", err);

	const char *bytes = elf_rawfile(opened->elf, &size);

	page_faults_watch(bytes, size, fd);
	opened->image = cursor_over(bytes, size);
	if (read_headers(opened, err))
		return -ENOEXEC;
	*file = g_steal_pointer(&opened);
	return 0;
}

int elf_file_open_memory(void *bytes, size_t size, struct elf_file **file, struct error *err)
{
	cleanup(elf_file_clear) struct elf_file *opened = new_file(-1);

	opened->image = cursor_over(bytes, size);
	opened->elf = elf_memory(bytes, size);
	if (read_headers(opened, err))
		return -ENOEXEC;
	*file = g_steal_pointer(&opened);
	return 0;
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	page_faults_unwatch(file->fd);
	elf_end(file->elf);
	if (file->fd < 0)
		g_free((void *)file->image.at);
	close_fd(&file->fd);
	g_array_unref(file->segments);
	g_ptr_array_unref(file->unpacked);
	g_free(file->build_id);
	g_free(file);
}

void elf_file_drop_pages(const struct elf_file *file)
{
	if (file && file->fd >= 0)
		madvise((void *)file->image.at, cursor_left(&file->image), MADV_DONTNEED);
}

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
	for (guint i = 0; i < file->segments->len; i++)
		if (g_array_index(file->segments, GElf_Phdr, i).p_type == type)
			return &g_array_index(file->segments, GElf_Phdr, i);
	return NULL;
}

struct cursor elf_file_at(const struct elf_file *file, uint64_t address)
{
	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return cursor_from(file_bytes(file, segment->p_offset, segment->p_filesz),
					   address - segment->p_vaddr);
	}
	return cursor_over(NULL, 0);
}

/* How much of the segment is code that lies within the file and within 4 GiB. */
static uint64_t code_size(const struct elf_file *file, const GElf_Phdr *segment)
{
	uint64_t limit = MIN(cursor_left(&file->image), UINT32_MAX);

	if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || segment->p_offset > limit)
		return 0;
	return MIN(segment->p_filesz, limit - segment->p_offset);
}

bool elf_file_code_range(const struct elf_file *file, uint64_t address, uint64_t size,
			 struct code_range *range)
{
	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
		uint64_t inside = address - segment->p_vaddr, room = code_size(file, segment);

		if (inside < room) {
			range->start = segment->p_offset + inside;
			range->end = range->start + MIN(size, room - inside);
			return true;
		}
	}
	return false;
}

const GElf_Phdr *elf_file_code_segment(const struct elf_file *file, uint64_t offset)
{
	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (offset - segment->p_offset < code_size(file, segment))
			return segment;
	}
	return NULL;
}

struct cursor elf_file_code(const struct elf_file *file, struct code_range range)
{
	return file_bytes(file, range.start, range.end - range.start);
}

Elf_Scn *elf_file_next_section(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
	section = file->has_sections ? elf_nextscn(file->elf, section) : NULL;
	return section && gelf_getshdr(section, header) ? section : NULL;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names))
		return NULL;
	while ((section = elf_file_next_section(file, section, header)))
		if (header->sh_type != SHT_NOBITS &&
		    !g_strcmp0(elf_strptr(file->elf, names, header->sh_name), name))
			return section;
	return NULL;
}

/* Does what elf_compress() does from elfutils 0.189 on. */
static bool unpack_zstd(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
	struct cursor packed = file_bytes(file, header->sh_offset, header->sh_size);
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Chdr format;

	if (!data || !cursor_read(&packed, &format, sizeof(format)) ||
	    format.ch_type != ELFCOMPRESS_ZSTD || format.ch_size > UNPACKED_SECTION_MAX)
		return false;

	g_autofree void *bytes = g_try_malloc(format.ch_size);

	if (!bytes || ZSTD_decompress(bytes, format.ch_size, packed.at, cursor_left(&packed)) !=
			      format.ch_size)
		return false;
	data->d_buf = bytes;
	data->d_size = format.ch_size;
	data->d_type = ELF_T_BYTE;
	g_ptr_array_add(file->unpacked, g_steal_pointer(&bytes));
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	return gelf_update_shdr(section, header);
}

/* The older way to compress .debug_x is to call it .zdebug_x. */
static Elf_Scn *unpack_renamed(const struct elf_file *file, const char *name)
{
	g_autofree char *renamed = g_strconcat(".z", name + 1, NULL);
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, renamed, &header);

	/* This fails, and changes nothing, once the section is unpacked. */
	if (section)
		elf_compress_gnu(section, 0, 0);
	return section;
}

struct cursor elf_file_section_bytes(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, name, &header);

	if (!section && g_str_has_prefix(name, ".debug_"))
		section = unpack_renamed(file, name);
	else if (section && (header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0 &&
		 !unpack_zstd(file, section, &header))
		section = NULL;

	const Elf_Data *data = elf_getdata(section, NULL);

	return data ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

static struct cursor dynamic_entries(const struct elf_file *file)
{
	const GElf_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);

	return segment ? file_bytes(file, segment->p_offset, segment->p_filesz)
		       : cursor_over(NULL, 0);
}

static bool next_dynamic(struct cursor *entries, int64_t tag, uint64_t *value)
{
	GElf_Dyn entry;

	while (cursor_read(entries, &entry, sizeof(entry)) && entry.d_tag != DT_NULL) {
		if (entry.d_tag == tag) {
			*value = entry.d_un.d_val;
			return true;
		}
	}
	return false;
}

uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag)
{
	struct cursor entries = dynamic_entries(file);
	uint64_t value;

	return next_dynamic(&entries, tag, &value) ? value : 0;
}

struct cursor elf_file_dynamic_strings(const struct elf_file *file)
{
	struct cursor strings = elf_file_at(file, elf_file_dynamic(file, DT_STRTAB));

	return cursor_take(&strings, elf_file_dynamic(file, DT_STRSZ));
}

bool elf_file_names_library(const struct elf_file *file, int64_t tag, const char *prefix)
{
	struct cursor entries = dynamic_entries(file), strings = elf_file_dynamic_strings(file);
	uint64_t offset;

	while (next_dynamic(&entries, tag, &offset)) {
		struct cursor name = cursor_from(strings, offset);

		if (cursor_accept(&name, prefix, strlen(prefix)))
			return true;
	}
	return false;
}
