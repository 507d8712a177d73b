/* source_lines_test.c - lines and inlined frames, against the sources and against addr2line. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary_files.h"

#include <cmocka.h>

static struct worker *worker;

/*
 * A line for each offset, innermost first: "inner a.h:3, middle a.c:7, a.c:12", or "none" if the
 * file has no debug data. root is the job's root, or NULL.
 */
static char *frames_at(const char *root, const char *path, const uint64_t *offsets, size_t count)
{
	struct binary_file file = open_binary(path);
	g_autoptr(GArray) frames = NULL;
	GString *text = g_string_new(NULL);

	if (root) {
		file.root_fd = open(root, O_PATH | O_CLOEXEC);
		file.path += strlen(root);
	}

	int result = worker_read_lines(worker, &file, offsets, count, &frames, NULL);

	close(file.fd);
	if (root)
		close(file.root_fd);
	if (result == -ENODATA)
		return g_string_free(g_string_append(text, "none"), false);
	assert_int_equal(result, 0);
	for (size_t index = 0; index < count; index++) {
		for (guint i = frames->len; i--;) {
			const struct source_frame *frame =
				&g_array_index(frames, struct source_frame, i);

			if (frame->offset_index != index)
				continue;
			if (frame->function)
				g_string_append_printf(text, "%s ", frame->function);
			g_string_append_printf(text, "%s:%u%s", frame->file ?: "?", frame->line,
					       frame->depth ? ", " : "");
		}
		g_string_append_c(text, '\n');
	}
	return g_string_free(text, false);
}

/* "path:line" of the source line that has this comment. */
static const char *marked(const char *comment)
{
	g_autofree char *place =
		output_of("cd $(readelf -wi '%s' | sed -n 's/.*DW_AT_comp_dir.*: //p') && "
			  "grep -nF '/* %s */' $PWD/tests/binaries/library.[ch] | cut -d: -f1,2",
			  binary_path("libplain.so"), comment);

	return g_intern_string(g_strchomp(place));
}

/* twin has the same code as path, and its symbols. */
static void assert_marked_lines(const char *root, const char *path, const char *twin)
{
	const uint64_t offsets[] = { range_of_symbol(binary_path(twin), "in_inner").start,
				     range_of_symbol(binary_path(twin), "in_header").start, 0 };
	g_autofree char *found = frames_at(root, path, offsets, G_N_ELEMENTS(offsets));
	g_autofree char *expected = g_strdup_printf(
		"inner %s, middle %s, %s\n%s\n\n", marked("in inner"), marked("calls inner"),
		marked("calls middle"), marked("in the header"));

	assert_string_equal(found, expected);
}

static void assert_no_lines(const char *root, const char *path)
{
	uint64_t offset = range_of_symbol(binary_path("libplain.so"), "in_inner").start;
	g_autofree char *found = frames_at(root, path, &offset, 1);

	assert_string_equal(found, "none");
}

static void lines_are_right_in_each_version_and_layout(void **state G_GNUC_UNUSED)
{
	const char *names[] = { "libplain.so", "libdwarf4.so", "libbased.so", "liblld.so" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		assert_marked_lines(NULL, binary_path(names[i]), names[i]);
}

static void lines_are_right_however_they_are_compressed(void **state G_GNUC_UNUSED)
{
	assert_marked_lines(NULL, binary_path("libcompressed.so"), "libcompressed.so");
	assert_marked_lines(NULL, binary_path("libzdebug.so"), "libzdebug.so");
	assert_marked_lines(NULL, binary_path("libplain.zstd"), "libplain.so");
}

static void lines_come_from_the_debug_file_of_this_build(void **state)
{
	const char *path = install_binary("libplain.stripped", *state, "libfoo.so");

	assert_no_lines(NULL, path);
	install_binary("libother.debug", *state, "libplain.debug");
	assert_no_lines(NULL, path);
	install_binary("libplain.debug", *state, "libplain.debug");
	assert_marked_lines(NULL, path, "libplain.so");
}

static void dwz_needs_the_shared_file_of_this_build(void **state)
{
	const char *path = install_binary("libplain.dwz", *state, "libfoo.so");
	const char *shared = "usr/lib/debug/.dwz/libplain.shared";

	assert_no_lines(*state, path);
	install_binary("libother.shared", *state, shared);
	assert_no_lines(*state, path);
	/* The worker itself may not open it. */
	assert_int_equal(chmod(install_binary("libplain.shared", *state, shared), 0600), 0);
	assert_marked_lines(*state, path, "libplain.so");
}

/* The addresses of all instructions but padding. */
#define LIST_INSTRUCTIONS                                                                  \
	"objdump -d --no-show-raw-insn '%s' | sed -n '/^[0-9a-f]* <_Z.*[^t]>:$/,/^$/p' | " \
	"awk -F: '/^ / && !/nop|xchg/ { print $1 }'"

/* In the form of frames_at(). */
static char *frames_by_addr2line(const char *path)
{
	return output_of(
		LIST_INSTRUCTIONS
		" | addr2line -afi -e '%s' | c++filt -p | "
		"sed 's/ (discriminator.*//; s/:?$/:0/' | awk '"
		"function end() { if (place) print (calls || place !~ /:0$/ ? calls place : \"\") }"
		"/^0x/ { end(); calls = place = \"\"; next }"
		"{ if (place) calls = calls name \" \" place \", \"; name = $0; getline place }"
		"END { end() }'",
		path, path);
}

/* addr2line has libbfd's faults in DWARF 5, so it is given the same code in DWARF 4. */
static void assert_frames_match(const char *name, const char *twin)
{
	g_autofree char *expected = frames_by_addr2line(binary_path(twin));
	g_autofree char *addresses = output_of(LIST_INSTRUCTIONS, binary_path(twin));
	g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(uint64_t));
	struct elf_file *file = open_elf(binary_path(name));
	uint64_t address;

	for (char *at = addresses; (address = strtoul(at, &at, 16));) {
		uint64_t offset = offset_of_address(file, address);

		g_array_append_val(offsets, offset);
	}
	elf_file_free(file);

	g_autofree char *found =
		frames_at(NULL, binary_path(name), (uint64_t *)offsets->data, offsets->len);
	g_auto(GStrv) ours = g_strsplit(found, "\n", -1), theirs = g_strsplit(expected, "\n", -1);

	assert_non_null(strstr(expected, ", grid::Cells<int>::smooth "));
	assert_int_equal(g_strv_length(ours), g_strv_length(theirs));
	for (size_t i = 0; ours[i]; i++)
		assert_string_equal(ours[i], theirs[i]);
}

static void every_instruction_from_gcc_has_its_inlined_frames(void **state G_GNUC_UNUSED)
{
	assert_frames_match("inlined-gcc-4.so", "inlined-gcc-4.so");
	assert_frames_match("inlined-gcc-5.so", "inlined-gcc-4.so");
	assert_frames_match("inlined-gcc-5.dwz", "inlined-gcc-4.so");
}

static void every_instruction_from_clang_has_its_inlined_frames(void **state G_GNUC_UNUSED)
{
	assert_frames_match("inlined-clang-4.so", "inlined-clang-4.so");
	assert_frames_match("inlined-clang-5.so", "inlined-clang-4.so");
	assert_frames_match("inlined-clang-5.zstd", "inlined-clang-4.so");
}

int main(int argc, G_GNUC_UNUSED char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_right_in_each_version_and_layout),
		cmocka_unit_test(lines_are_right_however_they_are_compressed),
		IN_FOLDER(lines_come_from_the_debug_file_of_this_build),
		IN_FOLDER(dwz_needs_the_shared_file_of_this_build),
		cmocka_unit_test(every_instruction_from_gcc_has_its_inlined_frames),
		cmocka_unit_test(every_instruction_from_clang_has_its_inlined_frames),
	};

	if (argc > 1)
		return worker_main();
	worker = worker_new(0);

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	worker_free(worker);
	return failures;
}
