/*
 * trial_child.h - the child that doctor records: rankflame TRIAL_COMMAND TASK [SUBJECT].
 *
 * It gets ready, says so, waits for a line of input, works, and says how that went.
 */
#pragma once

#include <stdbool.h>

#define TRIAL_COMMAND "internal-trial"
#define TRIAL_READY "trial is ready"
#define TRIAL_OUTCOME "trial: "

#define TASK_SPIN "spin"
#define TRIAL_SPIN_MS 250

/* Its subject is the name of a library. There is an outcome only if that can be loaded. */
#define TASK_LOAD "load"

/* With the subject SUBJECT_PROBED, these three first wait for the probes. */
#define TASK_ALLOCATE "allocate"
#define TRIAL_BYTES (32U << 20)
#define TASK_OPENCL "opencl"
#define TASK_CUDA "cuda"
#define SUBJECT_PROBED "probed"
#define TRIAL_LAUNCHES 5
/* The outcome begins with one of these. */
#define OUTCOME_RAN "ran on "
#define OUTCOME_ABSENT "there is no "
/* Or else with the runtime's name and this. */
#define OUTCOME_BROKEN " itself fails"

int trial_child_main(int argc, char **argv);

/* For the tasks. */
/* With a function, also until there is a probe on it. */
void trial_await_start(const void *function);
void trial_tell(const char *format, ...) __attribute__((format(printf, 1, 2)));
void trial_run_opencl(bool is_probed);
void trial_run_cuda(bool is_probed);
