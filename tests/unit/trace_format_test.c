#include "collect/trace_format.h"

#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

static const char format[] =
	"name: drm_run_job\nID: 1873\nformat:\n"
	"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
	"\tfield:struct dma_fence * fence;\toffset:16;\tsize:8;\tsigned:0;\n"
	"\tfield:__data_loc char[] name;\toffset:24;\tsize:4;\tsigned:0;\n"
	"\tfield:int hw_job_count;\toffset:44;\tsize:4;\tsigned:1;\n"
	"\tfield:u32 job_count;\toffset:40;\tsize:4;\tsigned:0;\n"
	"\tfield:const char *old_name;\toffset:48;\tsize:8;\tsigned:0;\n"
	"\tfield:char ring[8];\toffset:56;\tsize:8;\tsigned:0;\n"
	"\tfield:__rel_loc char[] dev;\toffset:64;\tsize:4;\tsigned:0;\n"
	"\tfield:u64 far;\toffset:8190;\tsize:8;\tsigned:0;\n\n"
	"print fmt: \"id=%llu\", REC->id\n";

static void fields_are_found_by_their_whole_names(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *name;
		struct field_place place;
	} cases[] = { { "fence", { 16, 8, false } },
		      { "name", { 24, 4, true } },
		      { "job_count", { 40, 4, false } },
		      { "old_name", { 48, 8, false } } };
	static const char *const unusable[] = { "id", "count", "ring", "dev", "far", ".*" };
	struct field_place place;

	assert_int_equal(trace_format_id(format), 1873);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_true(trace_format_field(format, cases[i].name, &place));
		assert_memory_equal(&place, &cases[i].place, sizeof(place));
	}
	for (size_t i = 0; i < G_N_ELEMENTS(unusable); i++)
		assert_false(trace_format_field(format, unusable[i], &place));
}

static void a_damaged_format_gives_no_place_outside_a_record(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(3000); round++) {
		g_autofree char *text = damaged_text(random, format);
		struct field_place place;

		assert_in_range(trace_format_id(text), 0, 999999999);
		if (!trace_format_field(text, round % 2 ? "name" : "fence", &place))
			continue;
		assert_in_range(place.size, 1, 8);
		assert_in_range(place.offset + place.size, 1, 8192);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_found_by_their_whole_names),
		cmocka_unit_test(a_damaged_format_gives_no_place_outside_a_record),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
