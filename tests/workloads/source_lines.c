/* source_lines SECONDS - spin that long in each of two functions that are inlined into one. */
#include "spin.h"

/* A macro, so that the whole loop belongs to the line that uses it. */
#define SPIN_ON_THIS_LINE(seconds)                                               \
	for (double end = thread_seconds() + (seconds); thread_seconds() < end;) \
		for (int i = 0; i < 500000; i++)                                 \
	__asm__ volatile("")

ALWAYS_INLINE void first_inlined(double seconds)
{
	SPIN_ON_THIS_LINE(seconds);
}

ALWAYS_INLINE void second_inlined(double seconds)
{
	SPIN_ON_THIS_LINE(seconds);
}

FRAME void outer_work(double seconds)
{
	first_inlined(seconds);
	second_inlined(seconds);
}

int main(int argc, char **argv)
{
	outer_work(number_argument(argc, argv, 1));
	return 0;
}
