#include "binary/source_lines.h"

/* bfd.h refuses to be included by a program that has not defined this. */
#define PACKAGE "rankflame"

#include <bfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/default_files.h"
#include "binary/demangle.h"
#include "binary/libdw_units.h"
#include "binary/mpi_names.h"
#include "binary/protocol.h"

#define GLIBC_INTERNAL_PREFIX "__GI_"

struct source_lines {
	const struct elf_file *file;
	struct elf_file *debug_file, *shared_file; /* either may be NULL */
	bfd *bfd;				   /* NULL if libdw reads all units */
	struct default_files *default_files;
	struct libdw_units *libdw_units; /* or NULL */
};

static void *open_stream(G_GNUC_UNUSED bfd *unused, void *file)
{
	return file;
}

static file_ptr read_stream(G_GNUC_UNUSED bfd *unused, void *file, void *out, file_ptr size,
			    file_ptr offset)
{
	const struct elf_file *elf = file;
	file_ptr done = 0, whole = cursor_left(&elf->image);
	ssize_t count = 1;

	if (elf->fd < 0 && offset >= 0 && offset < whole) {
		done = MIN(size, whole - offset);
		memcpy(out, elf->image.at + offset, done);
	}
	/* Not through the mapping, whose pages would double the memory in use. */
	while (elf->fd >= 0 && done < size && count > 0) {
		count = pread(elf->fd, (char *)out + done, size - done, offset + done);
		done += MAX(count, 0);
	}
	return count < 0 ? -1 : done;
}

static int stat_stream(G_GNUC_UNUSED bfd *unused, void *file, struct stat *status)
{
	*status = (struct stat){ .st_mode = S_IFREG,
				 .st_size = cursor_left(&((struct elf_file *)file)->image) };
	return 0;
}

static void stay_silent(G_GNUC_UNUSED const char *format, G_GNUC_UNUSED va_list arguments)
{
}

static bfd *open_bfd(const struct elf_file *file)
{
	static bool is_ready;

	if (!is_ready) {
		bfd_init();
		bfd_set_error_handler(stay_silent);
		is_ready = true;
	}

	/* x86-64. Naming the format keeps the parsers of all others out of reach. */
	bfd *opened = bfd_openr_iovec("/", "elf64-x86-64", open_stream, (void *)file, read_stream,
				      NULL, stat_stream);

	if (!opened)
		return NULL;
	opened->flags |= BFD_DECOMPRESS;
	if (bfd_check_format(opened, bfd_object))
		return opened;
	bfd_close(opened);
	return NULL;
}

static bool has_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	return file && elf_file_section(file, name, &header);
}

static bool has_dwarf(const struct elf_file *file)
{
	return has_section(file, ".debug_info") || has_section(file, ".zdebug_info");
}

static bool open_dwarf(struct source_lines *lines, const struct debug_finder *finder)
{
	const struct elf_file *source = lines->file;

	if (!has_dwarf(source))
		source = lines->debug_file = debug_file_find(lines->file, finder);
	if (!has_dwarf(source))
		return false;
	if (has_section(source, ".gnu_debugaltlink")) {
		lines->shared_file = debug_file_find_shared(source, finder);
		if (!lines->shared_file)
			return false;
	}
	lines->libdw_units = libdw_units_new(lines->file, source, lines->shared_file);
	if (lines->shared_file)
		return true;
	lines->default_files = default_files_new(lines->file, source);
	lines->bfd = open_bfd(source);
	return lines->bfd;
}

struct source_lines *source_lines_new(const struct elf_file *file,
				      const struct debug_finder *finder)
{
	struct source_lines *lines = g_new0(struct source_lines, 1);

	lines->file = file;
	if (!open_dwarf(lines, finder))
		g_clear_pointer(&lines, source_lines_free);
	return lines;
}

void source_lines_free(struct source_lines *lines)
{
	if (!lines)
		return;
	if (lines->bfd)
		bfd_close(lines->bfd);
	default_files_free(lines->default_files);
	libdw_units_free(lines->libdw_units);
	elf_file_free(lines->debug_file);
	elf_file_free(lines->shared_file);
	g_free(lines);
}

void source_lines_drop_pages(const struct source_lines *lines)
{
	if (lines)
		elf_file_drop_pages(lines->debug_file);
}

static asection *section_at(bfd *file, uint64_t address)
{
	for (asection *section = file->sections; section; section = section->next)
		if ((section->flags & SEC_CODE) && address - section->vma < section->size)
			return section;
	return NULL;
}

static bool find_innermost(struct source_lines *lines, uint64_t address, struct source_place *place)
{
	/* Given symbols, libbfd falls back on the nearest. Given NULL, it does not decompress. */
	static asymbol *no_symbols[1];
	asection *section = section_at(lines->bfd, address);

	if (!section)
		return false;
	return bfd_find_nearest_line(lines->bfd, section, no_symbols, address - section->vma,
				     &place->file, &place->function, &place->line);
}

/* Drops "." and resolves "..", by the text alone: the sources need not be on this machine. */
static char *tidy_path(const char *path)
{
	if (!path || !*path || !strcmp(path, "<unknown>"))
		return NULL;
	/* libbfd repeats a relative compilation directory: "./malloc/./malloc/malloc.c". */
	if (g_str_has_prefix(path, "./") && g_strrstr(path, "/./")) {
		const char *again = g_strrstr(path, "/./") + 1;

		if (!strncmp(path, again, again - path))
			path = again;
	}

	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	g_autoptr(GPtrArray) kept = g_ptr_array_new();

	for (char **part = parts; *part; part++) {
		if (!strcmp(*part, "..") && kept->len &&
		    strcmp(kept->pdata[kept->len - 1], "..") != 0)
			g_ptr_array_set_size(kept, kept->len - 1);
		else if (**part && strcmp(*part, ".") != 0)
			g_ptr_array_add(kept, *part);
	}
	g_ptr_array_add(kept, NULL);

	g_autofree char *joined = g_strjoinv("/", (char **)kept->pdata);

	return g_strconcat(*path == '/' ? "/" : "", joined, NULL);
}

static char *inlined_name(const struct elf_file *file, const char *symbol)
{
	if (!symbol || !*symbol)
		return g_strdup("[inlined]");
	if (g_str_has_prefix(symbol, GLIBC_INTERNAL_PREFIX))
		symbol += strlen(GLIBC_INTERNAL_PREFIX);
	return demangle(file, mpi_public_name(symbol));
}

/* As libdw_units_find(). */
static size_t find_with_libbfd(struct source_lines *lines, uint32_t offset, uint64_t address,
			       struct source_place places[INLINE_DEPTH_MAX])
{
	struct source_place caller;
	size_t count = 1;

	if (!lines->bfd || !find_innermost(lines, address, &places[0]))
		return 0;
	places[0].file = default_files_find(lines->default_files, offset) ?: places[0].file;
	/* Of too long a chain, the outer calls are left out. */
	while (bfd_find_inliner_info(lines->bfd, &caller.file, &caller.function, &caller.line)) {
		count = MIN(count + 1, INLINE_DEPTH_MAX);
		places[count - 1] = caller;
	}
	return count;
}

void source_lines_find(struct source_lines *lines, uint64_t offset, uint32_t offset_index,
		       GArray *frames)
{
	const GElf_Phdr *segment = elf_file_code_segment(lines->file, offset);
	struct source_place places[INLINE_DEPTH_MAX] = { 0 };

	if (!segment)
		return;

	uint64_t address = offset - segment->p_offset + segment->p_vaddr;
	size_t count =
		libdw_units_find(lines->libdw_units, offset, address, places, INLINE_DEPTH_MAX)
			?: find_with_libbfd(lines, offset, address, places);

	if (count == 1 && !places[0].line)
		return;
	for (uint32_t depth = 0; depth < count; depth++) {
		const struct source_place *place = &places[count - 1 - depth];
		struct source_frame frame = { offset_index, depth,
					      depth ? inlined_name(lines->file, place->function)
						    : NULL,
					      tidy_path(place->file), place->line };

		g_array_append_val(frames, frame);
	}
}
