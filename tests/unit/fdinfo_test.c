#include "device/fdinfo.h"

#include "damaged_text.h"
#include "device/kfd.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define HEAD "pos:\t0\ndrm-client-id:\t7\ndrm-pdev:\t0000:c1:00.0\n"
#define AMDGPU                                                                  \
	HEAD "drm-driver:\tamdgpu\npasid:\t32771\ndrm-memory-vram:\t2048 KiB\n" \
	     "drm-memory-gtt: \t9 KiB\ndrm-engine-gfx:\t100 ns\ndrm-engine-compute:\t23 ns\n"
#define XE                                                                                     \
	HEAD "drm-total-vram0:\t9 MiB\ndrm-resident-vram0:\t3 MiB\ndrm-resident-vram1:\t512\n" \
	     "drm-cycles-ccs:\t40\ndrm-total-cycles-ccs:\t1000\ndrm-engine-capacity-ccs:\t4\n"

static struct drm_client parsed(const char *text)
{
	struct drm_client client;

	assert_true(fdinfo_parse(text, &client));
	return client;
}

static void engines_and_regions_are_summed(G_GNUC_UNUSED void **state)
{
	struct drm_client amdgpu = parsed(AMDGPU), xe = parsed(XE);

	assert_string_equal(amdgpu.address, "0000:c1:00.0");
	assert_int_equal(amdgpu.pasid, 32771);
	assert_int_equal(amdgpu.engine_ns, 123);
	assert_int_equal(amdgpu.memory_bytes, 2 << 20);
	assert_int_equal(xe.engine_ns, NOT_MEASURED);
	assert_int_equal(xe.engine_cycles, 40);
	assert_int_equal(xe.clock_cycles, 1000);
	assert_int_equal(xe.memory_bytes, (3 << 20) + 512);
	assert_false(fdinfo_parse("pos:\t0\nflags:\t02\n", &xe));
}

static void one_bad_term_spoils_its_sum(G_GNUC_UNUSED void **state)
{
	assert_int_equal(parsed(AMDGPU "drm-engine-dma:\t5 ms\n").engine_ns, NOT_MEASURED);
	assert_int_equal(parsed(AMDGPU "drm-engine-dma:\t-5 ns\n").engine_ns, NOT_MEASURED);
	assert_int_equal(parsed(XE "drm-resident-vram2:\t9007199254740992 MiB\n").memory_bytes,
			 NOT_MEASURED);
}

static void assert_sane(int64_t number)
{
	assert_true(number == NOT_MEASURED || number >= 0);
}

static void damaged_text_gives_no_negative_figure(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(20000); round++) {
		g_autofree char *text = damaged_text(random, round % 2 ? AMDGPU : XE);
		struct drm_client client;

		if (!fdinfo_parse(text, &client))
			continue;
		assert_true(client.id >= 0 && strlen(client.address) < sizeof(client.address));
		assert_sane(client.engine_ns);
		assert_sane(client.engine_cycles);
		assert_sane(client.memory_bytes);
	}
}

static void a_node_of_kfd_is_found_on_the_bus_or_not_at_all(G_GNUC_UNUSED void **state)
{
	static const char properties[] = "simd_count 440\nlocation_id 49411\ndomain 1\nhive_id 0\n";
	const struct gpu both[] = { { .address = "0000:c1:00.0" }, { .address = "0001:c1:00.0" } };
	g_autoptr(GArray) gpus = g_array_new(false, false, sizeof(struct gpu));
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	g_array_append_vals(gpus, both, G_N_ELEMENTS(both));
	assert_int_equal(kfd_locate(gpus, properties), 1);
	for (long round = 0; round < fuzz_rounds(5000); round++) {
		g_autofree char *text = damaged_text(random, properties);

		assert_in_range(kfd_locate(gpus, text) - NO_GPU, 0, G_N_ELEMENTS(both));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(engines_and_regions_are_summed),
		cmocka_unit_test(one_bad_term_spoils_its_sum),
		cmocka_unit_test(damaged_text_gives_no_negative_figure),
		cmocka_unit_test(a_node_of_kfd_is_found_on_the_bus_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
