/* timer_trial.h - find out whether a seccomp filter would kill the job for the timer's calls. */
#pragma once

#include "base/error.h"

/* Returns how many filters the job will inherit, all of which spare the timer, or an error. */
int timer_try_filters(struct error *err);
