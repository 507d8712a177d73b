/* stolen.c - spin for some seconds, and print the microseconds a second that interrupts took. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

/* Anything shorter is the loop itself; anything longer is another task, or the hypervisor. */
#define SHORTEST_GAP_NS 500
#define LONGEST_GAP_NS NS_PER_MS

int main(int argc, char **argv)
{
	int seconds = argc > 1 ? atoi(argv[1]) : 1;
	uint64_t last_ns = now_ns(), end_ns = last_ns + seconds * NS_PER_S, stolen_ns = 0;

	while (last_ns < end_ns) {
		uint64_t gap_ns = now_ns() - last_ns;

		if (gap_ns >= SHORTEST_GAP_NS && gap_ns <= LONGEST_GAP_NS)
			stolen_ns += gap_ns;
		last_ns += gap_ns;
	}
	printf("%.1f\n", (double)stolen_ns / NS_PER_US / seconds);
	return 0;
}
