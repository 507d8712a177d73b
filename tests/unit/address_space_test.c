/* Address spaces against a model that keeps every page, and the lines of /proc that fill them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <sys/sysmacros.h>
#undef fail /* base/error.h has a function of that name */

#include "collect/binaries.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "process/procfs.h"

#define PAGE UINT64_C(4096)
#define PAGES 48
#define SPACES 3
#define BINARIES 3

struct modelled {
	struct address_space *space;
	struct {
		const struct binary *binary;
		uint64_t file_offset;
	} pages[PAGES];
};

static void map_at_random(GRand *random, struct modelled *model, struct binary *binary)
{
	int first = g_rand_int_range(random, 0, PAGES);
	int end = first + g_rand_int_range(random, 0, 12);
	uint64_t file_offset = g_rand_int_range(random, 0, 4) * PAGE;

	end = MIN(end, PAGES);
	address_space_map(&model->space, (struct mapping){ first * PAGE, end * PAGE, file_offset,
							   .binary = binary });
	for (int page = first; page < end; page++) {
		model->pages[page].binary = binary;
		model->pages[page].file_offset = file_offset + (page - first) * PAGE;
	}
}

static void assert_agrees(const struct modelled *model)
{
	for (uint64_t address = 0; address < PAGES * PAGE;
	     address += address % PAGE ? 1 : PAGE - 1) {
		const struct mapping *found = address_space_find(model->space, address);

		assert_ptr_equal(found ? found->binary : NULL, model->pages[address / PAGE].binary);
		if (found)
			assert_int_equal(mapping_file_offset(found, address),
					 model->pages[address / PAGE].file_offset + address % PAGE);
	}
}

static void overlays_and_forks_agree_with_the_model(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct binaries owner = { 0 };
	struct binary binaries[BINARIES];
	struct modelled models[SPACES] = { 0 };

	for (int i = 0; i < BINARIES; i++)
		binaries[i] = (struct binary){ .owner = &owner, .references = 1 };
	for (int i = 0; i < SPACES; i++)
		models[i].space = address_space_new();
	for (long round = 0; round < fuzz_rounds(3000); round++) {
		struct modelled *model = &models[g_rand_int_range(random, 0, SPACES)];
		struct address_space *old = model->space;
		int action = g_rand_int_range(random, 0, 20);

		if (action < SPACES) {
			address_space_ref(models[action].space);
			*model = models[action];
			address_space_unref(old);
		} else if (action == SPACES) {
			*model = (struct modelled){ .space = address_space_new() };
			address_space_unref(old);
		} else {
			map_at_random(random, model, &binaries[action % BINARIES]);
		}
		for (int i = 0; i < SPACES; i++)
			assert_agrees(&models[i]);
	}
	for (int i = 0; i < SPACES; i++)
		address_space_unref(models[i].space);
	for (int i = 0; i < BINARIES; i++)
		assert_int_equal(binaries[i].references, 1);
}

#define CODE_LINE \
	"7f12a000-7f12c000 r-xp 00026000 fe:1a 4294967301   /opt/my app/lib.so (deleted)\n"

static void a_line_of_maps_is_read_whole(void **state G_GNUC_UNUSED)
{
	char code[] = CODE_LINE, data[] = "1000-2000 rw-p 00000000 fe:01 7 /lib/x.so\n";
	char anonymous[] = "1000-2000 rwxp 00000000 00:00 0 \n";
	struct mapping_event event;

	assert_true(procfs_parse_mapping(code, &event));
	assert_int_equal(event.start, 0x7f12a000);
	assert_int_equal(event.end, 0x7f12c000);
	assert_int_equal(event.file_offset, 0x26000);
	assert_int_equal(event.file.device, makedev(0xfe, 0x1a));
	assert_int_equal(event.file.inode, 4294967301);

	g_autofree char *path = mapped_file_path(&event);

	assert_string_equal(path, "/opt/my app/lib.so");
	assert_false(procfs_parse_mapping(data, &event));
	assert_true(procfs_parse_mapping(anonymous, &event));
	assert_int_equal(mapped_code_origin(&event), CODE_IN_NO_FILE);
}

static void a_damaged_line_gives_a_path_within_it_or_nothing(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	struct mapping_event event;

	for (long round = 0; round < fuzz_rounds(5000); round++) {
		g_autofree char *line = damaged_text(random, CODE_LINE);
		size_t length = strlen(line);

		if (!procfs_parse_mapping(line, &event))
			continue;
		assert_in_range(event.path - line, 1, length);
		assert_null(strchr(event.path, '\n'));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlays_and_forks_agree_with_the_model),
		cmocka_unit_test(a_line_of_maps_is_read_whole),
		cmocka_unit_test(a_damaged_line_gives_a_path_within_it_or_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
