/* SPDX-License-Identifier: GPL-2.0-or-later */
/* fence_arming.h - have i915 signal each new request's fence from its completion interrupt. */
#pragma once

/* The caller keeps these two in turn. They cover a driver that comes or goes in between. */
int fence_arming_start(void);
void fence_arming_stop(void);

unsigned int fence_arming_driver_count(void);

/* After the last stop, and before this code is unloaded. */
void fence_arming_wait_for_probes(void);
