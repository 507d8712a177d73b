/* trial.h - run `record` itself on a child whose work is known, and read back what it wrote. */
#pragma once

#include "analyze/profile.h"
#include "base/error.h"
#include "base/identity.h"

struct trial_setting {
	const struct identity *user;
	char **environment; /* the child's */
	bool has_heap;
	const char *sampler; /* NULL for the best */
	/* The command `record`, for a job with that environment. */
	int (*record)(int argc, char **argv, char **environment);
};

enum trial_way {
	TRIAL_UNRECORDED,
	TRIAL_LAUNCHED,
	TRIAL_ATTACHED,
};

struct trial {
	struct profile *profile; /* NULL if there is none */
	struct error trouble;	 /* empty if the child and record both ended well */
	char *sampler;		 /* the way that record took, or NULL */
	char *warning;		 /* record's, or NULL */
	char *outcome;		 /* the child's own word on its work, or NULL */
};

/* task and subject are as in trial_child.h. Nothing is left on disk. */
struct trial trial_run(const struct trial_setting *setting, enum trial_way way, const char *task,
		       const char *subject);
void trial_release(struct trial *trial);

/* The rest of the first note that begins so, or NULL. */
const char *trial_note_after(const struct trial *trial, const char *start);

/* What record and its summary say was lost or unseen, on one line, for g_free(). */
char *trial_caveats(const struct trial *trial);
