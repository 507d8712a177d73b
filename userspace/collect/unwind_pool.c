#include "collect/unwind_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define QUARANTINE_NS NS_PER_S

struct extent {
	uint32_t position, count;
	uint64_t removed_ns;
};

struct unwind_pool {
	uint64_t *words;
	uint32_t highest_end;
	GArray *vacant; /* struct extent, sorted, and no two adjacent */
	GQueue quarantine;
	int shared_fd;
	uint64_t *shared_words;
};

struct unwind_pool *unwind_pool_new(uint64_t *words)
{
	struct unwind_pool *pool = g_new0(struct unwind_pool, 1);
	struct extent all = { .position = 1, .count = UNWIND_POOL_WORDS - 1 };

	pool->words = words;
	pool->shared_fd = -1;
	pool->vacant = g_array_new(false, false, sizeof(struct extent));
	g_array_append_val(pool->vacant, all);
	return pool;
}

void unwind_pool_free(struct unwind_pool *pool)
{
	if (!pool)
		return;
	if (pool->shared_words)
		munmap(pool->shared_words, UNWIND_POOL_BYTES);
	close_fd(&pool->shared_fd);
	g_queue_clear_full(&pool->quarantine, g_free);
	g_array_unref(pool->vacant);
	g_free(pool);
}

const uint64_t *unwind_pool_words(const struct unwind_pool *pool)
{
	return pool->words;
}

static struct extent *vacancy(const struct unwind_pool *pool, size_t index)
{
	return &g_array_index(pool->vacant, struct extent, index);
}

static void join_with_next(struct unwind_pool *pool, size_t index)
{
	struct extent *extent = vacancy(pool, index);

	if (index + 1 < pool->vacant->len &&
	    extent->position + extent->count == extent[1].position) {
		extent->count += extent[1].count;
		g_array_remove_index(pool->vacant, index + 1);
	}
}

static void end_quarantines(struct unwind_pool *pool)
{
	const struct extent *oldest;

	while ((oldest = g_queue_peek_head(&pool->quarantine)) &&
	       now_ns() - oldest->removed_ns > QUARANTINE_NS) {
		size_t index = 0;

		while (index < pool->vacant->len &&
		       vacancy(pool, index)->position < oldest->position)
			index++;
		g_array_insert_vals(pool->vacant, index, oldest, 1);
		join_with_next(pool, index);
		if (index)
			join_with_next(pool, index - 1);
		g_free(g_queue_pop_head(&pool->quarantine));
	}
}

static uint32_t allocate(struct unwind_pool *pool, uint32_t count)
{
	end_quarantines(pool);
	for (size_t i = 0; i < pool->vacant->len; i++) {
		struct extent *extent = vacancy(pool, i);
		uint32_t position = extent->position;

		if (extent->count < count)
			continue;
		extent->position += count;
		extent->count -= count;
		if (!extent->count)
			g_array_remove_index(pool->vacant, i);
		return position;
	}
	return 0;
}

uint32_t unwind_pool_add(struct unwind_pool *pool, const void *words, uint32_t count)
{
	uint32_t position = count ? allocate(pool, count) : 0;

	if (!position)
		return 0;
	memcpy(pool->words + position, words, count * sizeof(uint64_t));
	if (pool->shared_words)
		memcpy(pool->shared_words + position, words, count * sizeof(uint64_t));
	pool->highest_end = MAX(pool->highest_end, position + count);
	return position;
}

void unwind_pool_remove(struct unwind_pool *pool, uint32_t position, uint32_t count)
{
	struct extent extent = { position, count, now_ns() };

	if (position)
		g_queue_push_tail(&pool->quarantine, g_memdup2(&extent, sizeof(extent)));
}

int unwind_pool_share(struct unwind_pool *pool)
{
	if (pool->shared_fd >= 0)
		return pool->shared_fd;

	cleanup(close_fd) int fd =
		memfd_create("rankflame-unwind", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, UNWIND_POOL_BYTES))
		return -errno;

	uint64_t *words = mmap(NULL, UNWIND_POOL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (words == MAP_FAILED)
		return -errno;
	if (fcntl(fd, F_ADD_SEALS,
		  F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)) {
		int code = -errno;

		munmap(words, UNWIND_POOL_BYTES);
		return code;
	}
	memcpy(words, pool->words, pool->highest_end * sizeof(uint64_t));
	pool->shared_words = words;
	pool->shared_fd = take_fd(&fd);
	return pool->shared_fd;
}
