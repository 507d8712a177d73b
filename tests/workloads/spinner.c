/* spinner SECONDS [COMMAND...] - spin in SPINNER, then become COMMAND. Built under many names. */
#include <unistd.h>

#include "spin.h"

#ifndef SPINNER
#define SPINNER plain_work
#endif

FRAME void SPINNER(double seconds)
{
	spin(seconds);
}

int main(int argc, char **argv)
{
	wait_at_gate();
	SPINNER(number_argument(argc, argv, 1));
	if (argc <= 2)
		return 0;
	execvp(argv[2], argv + 2);
	return 127;
}
