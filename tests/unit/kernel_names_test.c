/* The reading of /proc/kallsyms, which gives no sizes and may hide its addresses. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/kernel_names.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"

#define LISTING                                             \
	"ffffffff81000100 T __pfx_schedule\n"               \
	"ffffffff81000110 T schedule\n"                     \
	"ffffffff81000110 t schedule_alias\n"               \
	"ffffffff81000000 T _stext\n"                       \
	"ffffffff81000200 D some_data\n"                    \
	"ffffffff81003000 W last_in_kernel\n"               \
	"ffffffffc0001000 t drm_ioctl\t[drm]\n"             \
	"ffffffffc0002800 t drm_last\t[drm]\n"              \
	"ffffffffc0004000 t bpf_prog_1234_sampler\t[bpf]\n" \
	"ffffffffc0008000 t nfs_read\t[nfs]\n"

static struct kernel_names *read_listing(const char *text)
{
	int fd = memfd_create("kallsyms", MFD_CLOEXEC);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));

	struct kernel_names *names = kernel_names_read(path);

	close(fd);
	return names;
}

static void an_address_has_its_own_functions_name_or_none(void **state G_GNUC_UNUSED)
{
	struct kernel_names *names = read_listing(LISTING);

	assert_false(kernel_names_are_hidden(names));
	assert_string_equal(kernel_names_find(names, 0xffffffff81000110), "schedule");
	assert_string_equal(kernel_names_find(names, 0xffffffff81002fff), "schedule");
	assert_string_equal(kernel_names_find(names, 0xffffffff81003010), "last_in_kernel");
	assert_string_equal(kernel_names_find(names, 0xffffffffc00027ff), "drm_ioctl");
	assert_null(kernel_names_find(names, 0xffffffff80ffffff));
	assert_null(kernel_names_find(names, 0xffffffff90000000));
	assert_null(kernel_names_find(names, 0xffffffffc0004010));
	kernel_names_free(names);
}

static void hidden_addresses_give_no_names(void **state G_GNUC_UNUSED)
{
	struct kernel_names *names = read_listing("0000000000000000 T schedule\n");

	assert_true(kernel_names_are_hidden(names));
	assert_null(kernel_names_find(names, 0xffffffff81000110));
	kernel_names_free(names);
}

static void a_damaged_listing_gives_only_names_that_it_holds(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(1000); round++) {
		g_autofree char *text = damaged_text(random, LISTING);
		struct kernel_names *names = read_listing(text);
		const char *name = kernel_names_find(
			names, 0xffffffff81000000 + g_rand_int_range(random, 0, 0x5000));

		assert_true(!name || (*name && strstr(text, name)));
		kernel_names_free(names);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_has_its_own_functions_name_or_none),
		cmocka_unit_test(hidden_addresses_give_no_names),
		cmocka_unit_test(a_damaged_listing_gives_only_names_that_it_holds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
