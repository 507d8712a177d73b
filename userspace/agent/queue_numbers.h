/* queue_numbers.h - small numbers that tell a process's live queues apart. These need the lock. */
#pragma once

#include <stdint.h>

/* The lowest that is free, from 1; or 0 if there is none. */
uint32_t queue_number_take(void);

/* Sets it to 0, which it may be already. */
void queue_number_give_back(uint32_t *number);
