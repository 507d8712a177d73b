/* checkup.h - what works on this node, found out by doing it. Each check adds its findings. */
#pragma once

#include "doctor/trial.h"

enum verdict_on_part {
	PART_WORKS,
	PART_FAILS,
	PART_LIMITED, /* it is here, and rankflame sees none or only some of it */
	PART_ABSENT,
};

struct part {
	char *name;
	enum verdict_on_part verdict;
	char *detail; /* printable: what was seen, or the cause and the cure */
};

struct checkup {
	struct trial_setting setting;
	const char *module_file; /* NULL to look in the usual places */
	GArray *parts;
	/* Of a busy child, which the first check makes. */
	struct trial launched;
	bool can_attach;
	bool lacks_bpf; /* it was recorded, in a lesser way */
};

void checkup_run(struct checkup *checkup);
void checkup_release(struct checkup *checkup);

void checkup_add(struct checkup *checkup, const char *name, enum verdict_on_part verdict,
		 const char *format, ...) G_GNUC_PRINTF(4, 5);

#define NEEDS_RECORDING "it needs a recording, so mend what 'CPU stacks' says first"
#define NEEDS_BPF "it needs BPF: see 'Sampler'"

void check_sampling(struct checkup *checkup);
void check_memory(struct checkup *checkup);
void check_gpus(struct checkup *checkup);
void check_runtimes(struct checkup *checkup);
void check_module(struct checkup *checkup);
