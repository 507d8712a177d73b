#include "analyze/application.h"

#include "base/clock.h"

/* A shell that used more CPU time than this is no mere wrapper. */
#define WRAPPER_MAX_CPU_NS (200 * NS_PER_MS)

/* A process together with the copies of itself that it forked. */
struct family {
	const struct member *head;
	uint64_t cpu_ns;
	bool uses_mpi_or_gpu;
};

struct kinship {
	const struct member *member;
	struct family *family;
};

static bool is_forked_copy(const struct member *member)
{
	const struct member *parent = member->parent;

	return parent && parent->name == member->name && parent->command == member->command;
}

static bool is_wrapper(const struct family *family)
{
	static const char *const wrappers[] = { "sh",	"bash", "dash",	   "zsh",  "ksh",  "csh",
						"tcsh", "fish", "timeout", "time", "sudo", NULL };

	return g_strv_contains(wrappers, family->head->name) &&
	       family->cpu_ns <= WRAPPER_MAX_CPU_NS;
}

static bool is_more_likely(const struct family *a, const struct family *b)
{
	if (a->uses_mpi_or_gpu != b->uses_mpi_or_gpu)
		return a->uses_mpi_or_gpu;
	if (is_wrapper(a) != is_wrapper(b))
		return !is_wrapper(a);
	if (a->cpu_ns != b->cpu_ns)
		return a->cpu_ns > b->cpu_ns;
	return a->head->lifetime_ns > b->head->lifetime_ns;
}

static struct kinship *kinship_of(struct keyed *kinships, const struct member *member)
{
	return keyed_get(kinships, &(struct kinship){ .member = member });
}

const struct member *application_of(const GPtrArray *members)
{
	if (members->len == 1)
		return members->pdata[0];

	g_autoptr(keyed_set) families = keyed_new(struct family, cpu_ns);
	g_autoptr(keyed_set) kinships = keyed_new(struct kinship, family);

	for (guint i = 0; i < members->len; i++) {
		const struct member *member = members->pdata[i];
		struct family *family = is_forked_copy(member)
						? kinship_of(kinships, member->parent)->family
						: NULL;

		family = family ?: keyed_get(families, &(struct family){ .head = member });
		kinship_of(kinships, member)->family = family;
		add_to(&family->cpu_ns, member->cpu_ns);
		family->uses_mpi_or_gpu |= member->uses_mpi_or_gpu;
	}

	const struct family *best = families->entries->pdata[0];

	for (guint i = 1; i < families->entries->len; i++)
		if (is_more_likely(families->entries->pdata[i], best))
			best = families->entries->pdata[i];
	return best->head;
}
