#include "binary_files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static const char *kept(char *text)
{
	const char *copy = g_intern_string(text);

	g_free(text);
	return copy;
}

const char *binary_path(const char *name)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *path = g_build_filename(program, "../../binaries", name, NULL);

	return kept(g_canonicalize_filename(path, NULL));
}

const char *libc_path(void)
{
	Dl_info found;

	assert_true(dladdr(gnu_get_libc_version(), &found));
	return found.dli_fname;
}

char *output_of(const char *format, ...)
{
	va_list arguments;
	char *output = NULL;
	int status = -1;

	va_start(arguments, format);
	g_autofree char *command = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_spawn_sync(NULL, (char *[]){ "/bin/sh", "-c", command, NULL }, NULL, G_SPAWN_DEFAULT,
		     NULL, NULL, &output, NULL, &status, NULL);
	if (status)
		fail_msg("this failed: %s", command);
	return output;
}

struct binary_file open_binary(const char *path)
{
	static uint32_t last_id;
	struct binary_file file = { ++last_id, open(path, O_RDONLY | O_CLOEXEC), path, -1, NULL };

	if (file.fd < 0)
		fail_msg("cannot open %s: `make binaries` builds the test files", path);
	return file;
}

struct elf_file *open_elf(const char *path)
{
	struct elf_file *file = NULL;
	struct error err;

	if (elf_file_open(open_binary(path).fd, &file, &err))
		fail_msg("%s: %s", path, err.text);
	return file;
}

uint32_t offset_of_address(const struct elf_file *file, uint64_t address)
{
	struct code_range range = { 0 };

	assert_true(elf_file_code_range(file, address, 1, &range));
	return range.start;
}

struct code_range range_of_symbol(const char *path, const char *symbol)
{
	/* nm knows its address and size, and objdump where an address lies in the file. */
	g_autofree char *text = output_of(
		"set -- $(nm -P '%s' | grep '^%s '); echo ${4:-0}; objdump -dF "
		"--start-address=0x$3 "
		"--stop-address=$((0x$3 + 1)) '%s' | sed -n 's/.*File Offset: \\(.*\\)):$/\\1/p'",
		path, symbol, path);
	char *rest;
	uint32_t size = strtoul(text, &rest, 16), start = strtoul(rest, NULL, 16);

	assert_int_not_equal(start, 0);
	return (struct code_range){ start, start + size };
}

struct symbols symbols_at(const struct binary_file *file, const uint64_t *offsets, size_t count)
{
	struct worker *worker = worker_new(0);
	struct symbols symbols;
	struct error err;
	int result = worker_read_symbols(worker, file, offsets, count, &symbols, &err);

	worker_free(worker);
	if (result)
		fail_msg("%s: %s", file->path, err.text);
	return symbols;
}

int make_binary_folder(void **state)
{
	*state = g_dir_make_tmp("rankflame-binary-XXXXXX", NULL);
	return *state ? chmod(*state, 0755) : -1;
}

int remove_binary_folder(void **state)
{
	g_free(output_of("rm -rf '%s'", (char *)*state));
	g_free(*state);
	return 0;
}

const char *install_binary(const char *name, const char *folder, const char *path)
{
	const char *target = kept(g_build_filename(folder, path, NULL));

	g_free(output_of("install -D '%s' '%s'", binary_path(name), target));
	return target;
}

const char *build_id_of(const char *path)
{
	return kept(g_strstrip(output_of("readelf -n '%s' | sed -n 's/.*Build ID://p'", path)));
}

void install_by_build_id(const char *name, const char *folder, const char *path)
{
	const char *id = build_id_of(path);
	g_autofree char *place =
		g_strdup_printf("usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);

	install_binary(name, folder, place);
}

void patch_file(const char *path, uint64_t offset, const void *bytes, size_t size)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	assert_int_equal(pwrite(fd, bytes, size, offset), size);
	close(fd);
}
