#include "agent/sycl_range.h"

#include <sys/uio.h>
#include <unistd.h>

/* A SYCL kernel's symbol is that of its type's name. */
#define TYPE_NAME "_ZTS"
/* Far more than any factor that a range is rounded to. */
#define ROUNDING_MAX 4096
/* A range too large for the device is cut to at least this, and its items take several turns. */
#define CUT_RANGE_MIN (UINT64_C(1) << 20)

static __thread struct {
	const void *kernel;
	uint32_t word_count;
	uint64_t words[AGENT_MAX_DIMENSIONS];
} first_argument;

void sycl_note_first_argument(const void *kernel, const void *value, size_t size)
{
	size_t count = value ? size / sizeof(uint64_t) : 0;

	first_argument.kernel = kernel;
	first_argument.word_count = count < AGENT_MAX_DIMENSIONS ? count : AGENT_MAX_DIMENSIONS;
	if (count)
		memcpy(first_argument.words, value, first_argument.word_count * sizeof(uint64_t));
}

void sycl_note_argument_block(const void *kernel, uint64_t address)
{
	uint64_t words[AGENT_MAX_DIMENSIONS];
	struct iovec here = { words, sizeof(words) }, there = { (void *)address, sizeof(words) };
	ssize_t size = process_vm_readv(getpid(), &here, 1, &there, 1, 0);

	sycl_note_first_argument(kernel, words, size > 0 ? (size_t)size : 0);
}

static bool skip(const char **text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (strncmp(*text, prefix, length) != 0)
		return false;
	*text += length;
	return true;
}

static bool skip_namespace(const char **text)
{
	return skip(text, "4sycl3_V1") || skip(text, "2cl4sycl");
}

bool sycl_is_rounded(const char *name)
{
	return skip(&name, TYPE_NAME "N") && skip_namespace(&name) && skip(&name, "6detail") &&
	       (skip(&name, "19__pf_kernel_wrapperI") || skip(&name, "18RoundedRangeKernelI") ||
		skip(&name, "24RoundedRangeKernelWithKHI"));
}

/* The runtime's own kernels, such as those of a reduction, have ranges that no user wrote. */
static bool is_users(const char *name)
{
	if (!skip(&name, TYPE_NAME))
		return false;
	name += strspn(name, "ZNK");
	return !skip_namespace(&name);
}

static bool can_become(uint64_t written, uint64_t launched)
{
	return written <= launched ? written && launched - written < ROUNDING_MAX
				   : launched >= CUT_RANGE_MIN && written <= AGENT_WEIGHT_MAX;
}

static bool explains(const struct agent_shape *shape, uint32_t dimensions)
{
	for (uint32_t i = 0; i < dimensions; i++)
		if (!can_become(first_argument.words[i], shape->global[dimensions - 1 - i]))
			return false;
	return true;
}

/* The argument may go on with what the kernel captured, so its size does not tell the count. */
static void take_from_argument(struct agent_shape *shape, uint32_t most)
{
	uint32_t found = 0;

	for (uint32_t count = shape->global_dimensions;
	     count <= most && count <= first_argument.word_count; count++) {
		if (!explains(shape, count))
			continue;
		if (found)
			return;
		found = count;
	}
	if (!found)
		return;
	memcpy(shape->range, first_argument.words, found * sizeof(uint64_t));
	shape->global_dimensions = found;
	shape->group_dimensions = shape->group_dimensions ? found : 0;
}

void sycl_find_range(const void *kernel, const char *name, struct agent_shape *shape,
		     enum sycl_dimensions dimensions)
{
	uint32_t count = shape->global_dimensions;

	if (!count || *name != '_')
		return;
	if (is_users(name))
		for (uint32_t i = 0; i < count; i++)
			shape->range[i] = shape->global[count - 1 - i];
	else if (first_argument.kernel == kernel && sycl_is_rounded(name))
		take_from_argument(shape,
				   dimensions == SYCL_ONES_LEFT_OUT ? AGENT_MAX_DIMENSIONS : count);
	first_argument.kernel = NULL;
}
