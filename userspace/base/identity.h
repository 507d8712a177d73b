/* identity.h - act as the job's user: root must not be steered by paths, and NFS squashes it. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

struct identity {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t group_count;
};

/* The user who ran sudo if that is how we became root, else ourselves. */
int identity_of_caller(struct identity *identity, struct error *err);
void identity_release(struct identity *identity);

/* With the groups that the node's user database gives, or nobody's. */
struct identity identity_of_user(uid_t uid);
#define NOBODY 65534

/* For g_free(), or NULL if the node knows no name for it. */
char *identity_user_name(uid_t uid);

/* Opens files as identity in this thread alone, until identity_return(). NULL changes nothing. */
void identity_borrow(const struct identity *identity);
/* Also without root's right to follow any process's links in /proc, and to pass quotas. */
void identity_borrow_to_write(const struct identity *identity);
void identity_return(void);

/* Becomes identity for good. Unless that is root, no capability is left. */
int identity_become(const struct identity *identity, struct error *err);
