#include "binary/debug_files.h"

#include <lzma.h>
#include <zlib.h>

#define UNPACKED_MAX (256 << 20)

/* crc is NULL if only a build id will do. */
static bool is_wanted(const struct elf_file *candidate, const char *build_id, const uint32_t *crc)
{
	if (!candidate->has_sections)
		return false;
	if (build_id && candidate->build_id)
		return !strcmp(build_id, candidate->build_id);
	return crc && crc32_z(0, candidate->image.at, cursor_left(&candidate->image)) == *crc;
}

static struct elf_file *find(const struct debug_query *query, const uint32_t *crc,
			     const struct debug_finder *finder)
{
	int fds[DEBUG_CANDIDATES_MAX];
	size_t count =
		query->build_id || query->link ? finder->find(finder->context, query, fds) : 0;
	struct elf_file *found = NULL, *candidate;

	for (size_t i = 0; i < count; i++) {
		if (elf_file_open(fds[i], &candidate, NULL))
			continue;
		if (!found && is_wanted(candidate, query->build_id, crc))
			found = candidate;
		else
			elf_file_free(candidate);
	}
	return found;
}

struct elf_file *debug_file_find(const struct elf_file *file, const struct debug_finder *finder)
{
	struct cursor link = elf_file_section_bytes(file, ".gnu_debuglink");
	struct debug_query query = { file->build_id, cursor_string(&link) };

	if (query.link)
		cursor_take(&link, -(strlen(query.link) + 1) % 4);

	uint32_t crc = cursor_unsigned(&link, 4);

	return find(&query, link.failed ? NULL : &crc, finder);
}

struct elf_file *debug_file_find_shared(const struct elf_file *file,
					const struct debug_finder *finder)
{
	struct cursor link = elf_file_section_bytes(file, ".gnu_debugaltlink");
	const char *name = cursor_string(&link);
	g_autofree char *build_id = build_id_text(link);

	return build_id ? find(&(struct debug_query){ build_id, name }, NULL, finder) : NULL;
}

static void *unpack_xz(struct cursor packed, size_t *size)
{
	lzma_stream stream = { .next_in = packed.at, .avail_in = cursor_left(&packed) };
	lzma_ret result = lzma_stream_decoder(&stream, UNPACKED_MAX, 0);
	uint8_t *bytes = NULL;

	for (size_t room = 64 << 10; result == LZMA_OK && room <= UNPACKED_MAX; room *= 2) {
		bytes = g_realloc(bytes, room);
		stream.next_out = bytes + stream.total_out;
		stream.avail_out = room - stream.total_out;
		result = lzma_code(&stream, LZMA_FINISH);
	}
	*size = result == LZMA_STREAM_END ? stream.total_out : 0;
	lzma_end(&stream);
	return g_realloc(bytes, *size);
}

struct elf_file *debug_file_unpack(struct elf_file *file)
{
	struct cursor packed = elf_file_section_bytes(file, ".gnu_debugdata");
	struct elf_file *unpacked = NULL;
	size_t size;

	if (packed.failed)
		return NULL;

	void *bytes = unpack_xz(packed, &size);

	if (!bytes || elf_file_open_memory(bytes, size, &unpacked, NULL))
		elf_file_note_damage(file, "compressed symbol table");
	return unpacked;
}
