/* neighbours SECONDS - fifty functions of one size, of which only function_27 runs. */
#include "spin.h"

#define FUNCTION(number)                             \
	FRAME void function_##number(double seconds) \
	{                                            \
		spin(seconds);                       \
	}
/* clang-format off */
#define TEN_FUNCTIONS(tens) \
	FUNCTION(tens##0) FUNCTION(tens##1) FUNCTION(tens##2) FUNCTION(tens##3) FUNCTION(tens##4) \
	FUNCTION(tens##5) FUNCTION(tens##6) FUNCTION(tens##7) FUNCTION(tens##8) FUNCTION(tens##9)
/* clang-format on */

TEN_FUNCTIONS(0)
TEN_FUNCTIONS(1)
TEN_FUNCTIONS(2)
TEN_FUNCTIONS(3)
TEN_FUNCTIONS(4)

FRAME void choose_function(double seconds)
{
	function_27(seconds);
}

int main(int argc, char **argv)
{
	choose_function(number_argument(argc, argv, 1));
	return 0;
}
