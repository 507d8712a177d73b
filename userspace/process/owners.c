#include "process/owners.h"

#include <string.h>

#include "process/description.h"

static void free_owner(void *owner)
{
	identity_release(owner);
	g_free(owner);
}

GPtrArray *owners_new(void)
{
	return g_ptr_array_new_with_free_func(free_owner);
}

static gboolean owners_equal(const void *left, const void *right)
{
	const struct identity *a = left, *b = right;

	return a->uid == b->uid && a->gid == b->gid && a->group_count == b->group_count &&
	       (!a->group_count || !memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t)));
}

const struct identity *owners_find(GPtrArray *owners, pid_t pid)
{
	struct identity owner;
	guint index = owners->len;

	if (!description_read_owner(pid, &owner))
		return NULL;
	if (g_ptr_array_find_with_equal_func(owners, &owner, owners_equal, &index))
		identity_release(&owner);
	else
		g_ptr_array_add(owners, g_memdup2(&owner, sizeof(owner)));
	return owners->pdata[index];
}
