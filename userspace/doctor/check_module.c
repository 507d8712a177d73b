/* check_module.c - whether rankflame.ko is in use, and whether the one that was built would load.
 */
#include <errno.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "collect/driver_sysfs.h"
#include "collect/kernel_module.h"
#include "doctor/checkup.h"

#define NAME "Kernel module"
#define FILE_NAME "rankflame.ko"
#define RELEASE_TAG "vermagic="
#define RELEASE_BYTES_MAX 64

/* The release of the kernel that it was built for, for g_free(), or NULL. */
static char *release_of(const char *path, const struct identity *user)
{
	identity_borrow(user);

	g_autoptr(GMappedFile) file = g_file_test(path, G_FILE_TEST_IS_REGULAR)
					      ? g_mapped_file_new(path, false, NULL)
					      : NULL;

	identity_return();

	const char *bytes = file ? g_mapped_file_get_contents(file) : NULL;
	size_t size = bytes ? g_mapped_file_get_length(file) : 0;
	const char *tag = bytes ? memmem(bytes, size, RELEASE_TAG, strlen(RELEASE_TAG)) : NULL;

	if (!tag || !memmem(bytes, size, ".modinfo", sizeof(".modinfo")))
		return NULL;
	tag += strlen(RELEASE_TAG);

	char *release = g_strndup(tag, MIN(RELEASE_BYTES_MAX, bytes + size - tag));

	release[strcspn(release, " ")] = '\0';
	return release;
}

/* Where the documented command leaves it. */
static char *find_built_module(void)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *build = program ? g_path_get_dirname(program) : NULL;
	g_autofree char *beside = build ? g_canonicalize_filename("../" FILE_NAME, build) : NULL;

	if (g_file_test(FILE_NAME, G_FILE_TEST_EXISTS))
		return g_canonicalize_filename(FILE_NAME, NULL);
	return beside && g_file_test(beside, G_FILE_TEST_EXISTS) ? g_steal_pointer(&beside) : NULL;
}

/* False if the file is fit for this kernel. */
static bool fault_file(struct checkup *checkup, const char *path, enum verdict_on_part verdict)
{
	g_autofree char *release = release_of(path, checkup->setting.user);
	struct utsname running;

	uname(&running);
	if (!release)
		checkup_add(checkup, NAME, verdict,
			    "%s cannot be read as an uncompressed kernel module: in rankflame's "
			    "sources, run '%s'",
			    path, KERNEL_MODULE_BUILD_COMMAND);
	else if (strcmp(release, running.release) != 0)
		checkup_add(checkup, NAME, verdict,
			    "%s was built for Linux %s, and this node runs %s: install its headers "
			    "and, in rankflame's sources, run '%s'",
			    path, release, running.release, KERNEL_MODULE_BUILD_COMMAND);
	else
		return false;
	return true;
}

void check_module(struct checkup *checkup)
{
	struct error err;
	cleanup(close_fd) int fd = kernel_module_open(&err);
	bool is_wanted = driver_is_in_use(DRIVER_I915);
	const char *gain = is_wanted ? "i915 requests are counted but not timed without it"
				     : "only i915, and AMD jobs when attached, have a use for it";
	g_autofree char *built = checkup->module_file ? g_strdup(checkup->module_file)
				 : fd == -ENOENT      ? find_built_module()
						      : NULL;
	bool matters = is_wanted || checkup->module_file;

	if (built && fault_file(checkup, built, matters ? PART_FAILS : PART_ABSENT))
		return;
	if (fd >= 0)
		checkup_add(checkup, NAME, PART_WORKS, "it is loaded, and %s",
			    is_wanted ? "gives i915 requests true times" : gain);
	else if (fd != -ENOENT)
		checkup_add(checkup, NAME, PART_FAILS, "%s", err.text);
	else if (built)
		checkup_add(checkup, NAME, is_wanted ? PART_LIMITED : PART_ABSENT,
			    "%s; it is built but not loaded: run 'sudo insmod %s'", gain, built);
	else if (is_wanted)
		checkup_add(checkup, NAME, PART_LIMITED, "%s; %s", gain, err.text);
	else
		checkup_add(checkup, NAME, PART_ABSENT, "it is not loaded, and %s", gain);
}
