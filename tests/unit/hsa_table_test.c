/* This program stands for versions of ROCr that do not exist yet, whose slots lie anywhere. */
#include "agent/hsa_table.h"

#include <dlfcn.h>

#include "fuzz_rounds.h"
#include "known_store.h"

#define TABLE_SLOTS 200
#define FIRST_FREE_SLOT 2

enum function {
#define X(type, name) FUNCTION_##name,
	ROCR_FUNCTIONS(X)
	ROCR_NEWER_FUNCTIONS(X) ROCR_HIDDEN_FUNCTIONS(X)
#undef X
		FUNCTION_COUNT
};

static struct {
	struct rocr_table_version version;
	void *slots[TABLE_SLOTS];
} tables[2];
static const struct rocr_tables root = { { .size = sizeof(root) },
					 (void *)&tables[0],
					 (void *)&tables[1] };
static void **places[FUNCTION_COUNT];

#define X(type, name)                                           \
	void hsa_##name(void);                                  \
	void hsa_##name(void)                                   \
	{                                                       \
		((void (*)(void)) * places[FUNCTION_##name])(); \
	}
ROCR_FUNCTIONS(X)
ROCR_NEWER_FUNCTIONS(X)
#undef X

/* Each slot holds its own address, which it would be fatal to call. */
static void lay_out(GRand *random)
{
	static const enum function neighbours[] = { FUNCTION_amd_register_system_event_handler,
						    FUNCTION_amd_queue_intercept_create,
						    FUNCTION_amd_queue_intercept_register,
						    FUNCTION_amd_queue_set_priority };
	int first = g_rand_int_range(random, 0, TABLE_SLOTS - G_N_ELEMENTS(neighbours));

	memset(tables, 0, sizeof(tables));
	memset(places, 0, sizeof(places));
	tables[0].version.size = tables[1].version.size = sizeof(tables[0]);
	for (size_t i = 0; i < G_N_ELEMENTS(neighbours); i++) {
		void **slot = &tables[1].slots[first + i];

		*slot = places[neighbours[i]] = slot;
	}
	for (int i = 0; i < FUNCTION_COUNT; i++)
		while (!places[i]) {
			void **slot = &tables[g_rand_boolean(random)].slots[g_rand_int_range(
				random, FIRST_FREE_SLOT, TABLE_SLOTS)];

			if (!*slot)
				*slot = places[i] = slot;
		}
}

/* Whatever it finds, it leaves the tables as they were. */
static const char *read_tables(void)
{
	g_autofree void *before = g_memdup2(tables, sizeof(tables));
	const char *fault = hsa_table_read(&root, dlopen(NULL, RTLD_LAZY));

	assert_memory_equal(before, tables, sizeof(tables));
	return fault;
}

static void functions_are_found_in_any_slot(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct hsa_functions hooks = { .queue_create = (void *)tables };

	for (long round = 0; round < fuzz_rounds(200); round++) {
		lay_out(random);
		assert_null(read_tables());
		assert_memory_equal(&hsa_next, places, sizeof(places));
		hsa_table_install(&hooks);
		for (int i = 0; i < FUNCTION_COUNT; i++)
			assert_ptr_equal(*places[i],
					 i == FUNCTION_queue_create ? (void *)tables : places[i]);
		assert_false(hsa_table_is_overridden());
	}
}

static void do_nothing(void)
{
}

static void layouts_that_fail_a_check_are_refused(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	void *outside = do_nothing;

	lay_out(random);
	places[FUNCTION_signal_destroy] = &outside;
	assert_string_equal(read_tables(), "its functions do not go through its tables");

	lay_out(random);
	places[FUNCTION_amd_queue_set_priority] = places[FUNCTION_amd_queue_intercept_register];
	assert_string_equal(read_tables(), "its functions for intercepting a queue have moved");

	lay_out(random);
	tables[1].version.size = 1 << 20;
	assert_string_equal(read_tables(), "its tables have no likely size");

	lay_out(random);
	assert_string_equal(hsa_table_read(&root, NULL),
			    "it does not export a function that is needed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(functions_are_found_in_any_slot),
		cmocka_unit_test(layouts_that_fail_a_check_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
