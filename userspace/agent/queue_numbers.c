#include "agent/queue_numbers.h"

#include <stdbool.h>

#define NUMBERS_MAX 4096

static bool is_taken[NUMBERS_MAX + 1];

uint32_t queue_number_take(void)
{
	for (uint32_t number = 1; number <= NUMBERS_MAX; number++) {
		if (!is_taken[number]) {
			is_taken[number] = true;
			return number;
		}
	}
	return 0;
}

void queue_number_give_back(uint32_t *number)
{
	is_taken[*number] = false;
	*number = 0;
}
