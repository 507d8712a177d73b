/* SPDX-License-Identifier: GPL-2.0-or-later */
/* queue_timer.h - look at the indices of AMD GPUs' queues from a timer's interrupt. */
#pragma once

struct queue_timer;

/* One for each open descriptor. It takes next to nothing until it has a queue to watch. */
struct queue_timer *queue_timer_new(void);
void queue_timer_free(struct queue_timer *timer);

/* The ioctls of module_interface.h. */
long queue_timer_control(struct queue_timer *timer, unsigned int command, unsigned long argument);
