#include "daemon/seats.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* A seat is 0, or a uid above a pid. A child may be killed at any moment, so there is no lock. */
struct seats {
	_Atomic uint64_t all[SEATS_MAX];
};

struct seats *seats_new(void)
{
	void *seats = mmap(NULL, sizeof(struct seats), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return seats == MAP_FAILED ? NULL : seats;
}

void seats_free(struct seats *seats)
{
	munmap(seats, sizeof(*seats));
}

bool seats_take(struct seats *seats, unsigned int count, uid_t uid)
{
	uint64_t own = (uint64_t)uid << 32 | (uint32_t)getpid();
	unsigned int seat = 0, of_user = 0;

	while (seat < count &&
	       !atomic_compare_exchange_strong(&seats->all[seat], &(uint64_t){ 0 }, own))
		seat++;
	if (seat == count)
		return false;
	for (int i = 0; i < SEATS_MAX; i++) {
		uint64_t holder = seats->all[i];

		of_user += holder && holder >> 32 == uid;
	}
	if (of_user <= (count + 1) / 2)
		return true;
	seats->all[seat] = 0;
	return false;
}

bool seats_has(const struct seats *seats, pid_t child)
{
	for (int i = 0; i < SEATS_MAX; i++)
		if ((uint32_t)seats->all[i] == (uint32_t)child)
			return true;
	return false;
}

void seats_clear(struct seats *seats, pid_t child)
{
	for (int i = 0; i < SEATS_MAX; i++)
		if ((uint32_t)seats->all[i] == (uint32_t)child)
			seats->all[i] = 0;
}
