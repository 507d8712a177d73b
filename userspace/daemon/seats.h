/* seats.h - count users' recordings, in memory that the daemon shares with its children. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define SEATS_MAX 64

struct seats;

/* NULL if there is no memory. */
struct seats *seats_new(void);
void seats_free(struct seats *seats);

/* For a child. False if count are taken, or if uid has half of them already. */
bool seats_take(struct seats *seats, unsigned int count, uid_t uid);

/* For the daemon. */
bool seats_has(const struct seats *seats, pid_t child);
void seats_clear(struct seats *seats, pid_t child);
