/* Room in the pool is never given twice, and agents can read the pool but not change it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/unwind_pool.h"

#define PARTS 64
#define PART_WORDS ((UNWIND_POOL_WORDS - 1) / PARTS)

static void freed_room_is_joined_and_used_again_only_later(void **state G_GNUC_UNUSED)
{
	g_autofree uint64_t *words = g_new0(uint64_t, UNWIND_POOL_WORDS);
	g_autofree uint64_t *table = g_new0(uint64_t, (size_t)3 * PART_WORDS);
	struct unwind_pool *pool = unwind_pool_new(words);
	uint32_t positions[PARTS];

	for (uint32_t i = 0; i < PARTS; i++) {
		table[0] = table[PART_WORDS - 1] = i;
		positions[i] = unwind_pool_add(pool, table, PART_WORDS);
		assert_int_not_equal(positions[i], 0);
	}
	unwind_pool_remove(pool, positions[7], PART_WORDS);
	unwind_pool_remove(pool, positions[5], PART_WORDS);
	unwind_pool_remove(pool, positions[6], PART_WORDS);
	assert_int_equal(unwind_pool_add(pool, table, PART_WORDS), 0);
	for (uint32_t i = 0; i < PARTS; i++) {
		assert_int_equal(words[positions[i]], i);
		assert_int_equal(words[positions[i] + PART_WORDS - 1], i);
	}
	g_usleep(G_USEC_PER_SEC * 11 / 10);
	assert_int_equal(unwind_pool_add(pool, table, 3 * PART_WORDS), positions[5]);
	assert_int_equal(unwind_pool_add(pool, table, PART_WORDS), 0);
	unwind_pool_free(pool);
}

static void the_shared_copy_follows_the_pool_and_is_sealed(void **state G_GNUC_UNUSED)
{
	g_autofree uint64_t *words = g_new0(uint64_t, UNWIND_POOL_WORDS);
	struct unwind_pool *pool = unwind_pool_new(words);
	uint32_t early = unwind_pool_add(pool, &(uint64_t){ 11 }, 1);
	int fd = unwind_pool_share(pool);
	uint64_t *copy = mmap(NULL, UNWIND_POOL_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	uint32_t late = unwind_pool_add(pool, &(uint64_t){ 22 }, 1);

	assert_ptr_not_equal(copy, MAP_FAILED);
	assert_int_equal(copy[early], 11);
	assert_int_equal(copy[late], 22);
	assert_int_equal(mprotect(copy, UNWIND_POOL_BYTES, PROT_WRITE), -1);
	assert_ptr_equal(mmap(NULL, UNWIND_POOL_BYTES, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
	assert_int_equal(write(fd, "x", 1), -1);
	assert_int_equal(ftruncate(fd, 0), -1);
	munmap(copy, UNWIND_POOL_BYTES);
	unwind_pool_free(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(freed_room_is_joined_and_used_again_only_later),
		cmocka_unit_test(the_shared_copy_follows_the_pool_and_is_sealed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
