/* short_names SECONDS - C functions that a careless demangler reads as signed char and float. */
#include "spin.h"

FRAME void f(double seconds)
{
	spin(seconds);
}

FRAME void a(double seconds)
{
	f(seconds);
}

int main(int argc, char **argv)
{
	a(number_argument(argc, argv, 1));
	return 0;
}
