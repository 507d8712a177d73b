/* recursion DEPTH SECONDS - spin at the bottom of DEPTH frames of FRAME_BYTES each. */
#include "spin.h"

#ifndef FRAME_BYTES
#define FRAME_BYTES 16
#endif

FRAME void bottom_work(double seconds)
{
	spin(seconds);
}

FRAME void descend(int depth, double seconds)
{
	USE_STACK(FRAME_BYTES);
	if (depth > 1)
		descend(depth - 1, seconds);
	else
		bottom_work(seconds);
}

int main(int argc, char **argv)
{
	/* Until its unwind table is loaded, a program's stacks are copied, and only their tops. */
	spin(0.3);
	descend(number_argument(argc, argv, 1), number_argument(argc, argv, 2));
	return 0;
}
