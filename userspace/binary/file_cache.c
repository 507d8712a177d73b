#include "binary/file_cache.h"

#include <malloc.h>
#include <unistd.h>

#include "base/clock.h"

/* Each holds up to four descriptors. */
#define FILES_MAX 128
/* Parsed DWARF is large. Kept this many times as long as it took, parsing it again costs 1%. */
#define LINES_KEPT_FACTOR 100

static void free_file(void *data)
{
	struct cached_file *file = data;

	if (!file)
		return;
	source_lines_free(file->lines);
	function_names_free(file->names);
	elf_file_free(file->elf);
	g_free(file);
}

static struct cached_file *take_file(struct file_cache *cache, uint32_t id)
{
	for (GList *link = cache->files.head; link; link = link->next) {
		struct cached_file *file = link->data;

		if (file->id == id) {
			g_queue_delete_link(&cache->files, link);
			return file;
		}
	}
	return NULL;
}

int file_cache_get(struct file_cache *cache, uint32_t id, int fd, struct cached_file **file,
		   struct error *err)
{
	struct cached_file *found = take_file(cache, id);

	if (found) {
		close(fd);
	} else {
		struct elf_file *elf;
		int result = elf_file_open(fd, &elf, err);

		if (result)
			return result;
		found = g_new(struct cached_file, 1);
		*found = (struct cached_file){ .id = id, .elf = elf };
	}
	g_queue_push_head(&cache->files, found);
	*file = found;
	return 0;
}

void file_cache_forget(struct file_cache *cache, uint32_t id)
{
	free_file(take_file(cache, id));
}

void file_cache_trim(struct file_cache *cache)
{
	struct cached_file *last_used = g_queue_peek_head(&cache->files);

	if (last_used && !last_used->names && !last_used->lines) {
		free_file(g_queue_pop_head(&cache->files));
	} else if (last_used) {
		elf_file_drop_pages(last_used->elf);
		function_names_drop_pages(last_used->names);
		source_lines_drop_pages(last_used->lines);
	}
	while (cache->files.length > FILES_MAX)
		free_file(g_queue_pop_tail(&cache->files));
	for (GList *link = cache->files.head; link; link = link->next) {
		struct cached_file *file = link->data;

		if (file->lines &&
		    now_ns() - file->lines_used_ns > LINES_KEPT_FACTOR * file->lines_cpu_ns) {
			g_clear_pointer(&file->lines, source_lines_free);
			file->lines_cpu_ns = 0;
		}
	}
	malloc_trim(0);
}

bool file_cache_holds_lines(const struct file_cache *cache)
{
	for (const GList *link = cache->files.head; link; link = link->next)
		if (((const struct cached_file *)link->data)->lines)
			return true;
	return false;
}

void file_cache_release(struct file_cache *cache)
{
	g_queue_clear_full(&cache->files, free_file);
}
