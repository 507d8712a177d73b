#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "base/id_map.h"
#include "fuzz_rounds.h"

/* Keys as the catalog makes them: in the low half, the high half or both, and 0 among them. */
static uint64_t key_of(uint64_t number)
{
	return number % 3 == 0 ? number : number % 3 == 1 ? number << 32 : number << 32 | number;
}

static void every_key_keeps_its_id_as_the_map_grows(void **state G_GNUC_UNUSED)
{
	uint32_t count = fuzz_rounds(50000);
	struct id_map map = { 0 };

	for (uint32_t i = 0; i < count; i++) {
		assert_int_equal(id_map_find(&map, key_of(i)), 0);
		id_map_add(&map, key_of(i), i + 1);
	}
	for (uint32_t i = 0; i < count; i++)
		assert_int_equal(id_map_find(&map, key_of(i)), i + 1);
	id_map_release(&map);
	assert_int_equal(id_map_find(&map, key_of(1)), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_keeps_its_id_as_the_map_grows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
