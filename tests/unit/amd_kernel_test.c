#include "binary/amd_code_object.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define GROUP 256
#define KERNEL_COUNT 4

struct check {
	const char *target, *report;
	uint32_t waves_of_simd;
	int found;
};

static GBytes *built(const char *target, const char *kind)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(self);
	g_autofree char *path = g_strdup_printf("%s/amd/%s.%s", folder, target, kind);
	char *bytes;
	size_t size;

	assert_true(g_file_get_contents(path, &bytes, &size, NULL));
	return g_bytes_new_take(bytes, size);
}

static long reported(const char *text, const char *label)
{
	const char *line = strstr(text, label);

	assert_non_null(line);
	return strtol(line + strlen(label), NULL, 10);
}

static void compare_with_report(const struct amd_code_kernel *kernel, void *context)
{
	struct check *check = context;
	g_autofree char *label = g_strdup_printf("\n%.*s:", (int)kernel->name_length, kernel->name);
	const char *report = strstr(check->report, label);
	struct agent_resources takes = amd_kernel_resources(
		kernel->target, &kernel->descriptor, &(struct amd_launch){ .group_items = GROUP });

	assert_non_null(report);
	assert_ptr_equal(kernel->target, amd_target_named(check->target));
	assert_int_equal(takes.wave_size, g_str_has_prefix(check->target, "gfx9") ? 64 : 32);
	assert_in_range(takes.vector_registers - reported(report, "; NumVgprs:"), 0, 16);
	assert_true(takes.scalar_registers >= reported(report, "; NumSgprs:"));

	/* The compiler counts waves. RDNA's groups have two for each SIMD, and only whole ones fit.
	 */
	long waves = reported(report, "; Occupancy:");

	waves -= takes.wave_size == 32 ? waves % 2 : 0;
	assert_int_equal(takes.occupancy_pct,
			 (100 * waves + check->waves_of_simd / 2) / check->waves_of_simd);
	check->found++;
}

static void registers_and_occupancy_are_the_compilers(G_GNUC_UNUSED void **state)
{
	struct check checks[] = { { .target = "gfx906", .waves_of_simd = 10 },
				  { .target = "gfx908", .waves_of_simd = 10 },
				  { .target = "gfx90a", .waves_of_simd = 8 },
				  { .target = "gfx1010", .waves_of_simd = 20 },
				  { .target = "gfx1030", .waves_of_simd = 16 } };

	for (struct check *check = checks; check < checks + G_N_ELEMENTS(checks); check++) {
		g_autoptr(GBytes) code = built(check->target, "hsaco");
		g_autoptr(GBytes) report = built(check->target, "s");

		check->report = g_bytes_get_data(report, NULL);
		assert_true(amd_code_object_read(g_bytes_get_data(code, NULL),
						 g_bytes_get_size(code), compare_with_report,
						 check));
		assert_int_equal(check->found, KERNEL_COUNT);
	}
}

static uint32_t occupancy(const char *target, uint64_t group_items, uint32_t lds_bytes)
{
	static const struct amd_descriptor lightest;

	return amd_kernel_resources(amd_target_named(target), &lightest,
				    &(struct amd_launch){ group_items, lds_bytes, 0 })
		.occupancy_pct;
}

static void lds_and_the_size_of_a_group_limit_occupancy(G_GNUC_UNUSED void **state)
{
	assert_int_equal(occupancy("gfx942", 256, 0), 100);
	assert_int_equal(occupancy("gfx942", 256, 32768), 25);
	assert_int_equal(occupancy("gfx942", 256, 32769), 13);
	assert_int_equal(occupancy("gfx950", 256, 40960), 50);
	assert_int_equal(occupancy("gfx906", 1024, 0), 80);
	assert_int_equal(occupancy("gfx942", 0, 0), 0);
	assert_int_equal(occupancy("gfx9999", 256, 0), 0);
}

static void assert_sane(const struct amd_code_kernel *kernel, void *context)
{
	GRand *random = context;
	g_autofree char *name = g_memdup2(kernel->name, kernel->name_length);
	struct amd_launch launch = { g_rand_int(random) >> g_rand_int_range(random, 0, 32),
				     g_rand_int(random) >> g_rand_int_range(random, 0, 32), 0 };

	assert_null(memchr(name, 0, kernel->name_length));
	assert_in_range(
		amd_kernel_resources(kernel->target, &kernel->descriptor, &launch).occupancy_pct, 0,
		100);
}

static void damaged_code_objects_are_read_within_their_bytes(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GBytes) cdna = built("gfx90a", "hsaco");
	g_autoptr(GBytes) rdna = built("gfx1030", "hsaco");
	long accepted = 0, rounds = fuzz_rounds(3000);

	for (long round = 0; round < rounds; round++) {
		size_t size;
		const void *whole = g_bytes_get_data(round % 2 ? cdna : rdna, &size);

		if (round % 8 == 0)
			size = g_rand_int_range(random, 1, (int)size);

		g_autofree uint8_t *bytes = g_memdup2(whole, size);

		for (int i = g_rand_int_range(random, 0, 200); i > 0; i--)
			bytes[g_rand_int_range(random, 0, (int)size)] = g_rand_int(random);
		accepted += amd_code_object_read(bytes, size, assert_sane, random);
	}
	assert_in_range(accepted, 1, rounds - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(registers_and_occupancy_are_the_compilers),
		cmocka_unit_test(lds_and_the_size_of_a_group_limit_occupancy),
		cmocka_unit_test(damaged_code_objects_are_read_within_their_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
