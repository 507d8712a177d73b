/* random_tree SECONDS - two thirds on 131,072 different stacks, then a third in a new function. */
#include "spin.h"

#define DEPTH 17

FRAME void left(int depth, long path);
FRAME void right(int depth, long path);

FRAME void tree_leaf(void)
{
	count_to(20000);
}

ALWAYS_INLINE void branch(int depth, long path)
{
	if (depth == 0)
		tree_leaf();
	else if (path & 1)
		right(depth - 1, path >> 1);
	else
		left(depth - 1, path >> 1);
}

FRAME void left(int depth, long path)
{
	branch(depth, path);
}

FRAME void right(int depth, long path)
{
	branch(depth, path);
}

FRAME void walk_tree(double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		branch(DEPTH, random());
}

FRAME void late_work(double seconds)
{
	spin(seconds);
}

int main(int argc, char **argv)
{
	double third = number_argument(argc, argv, 1) / 3;

	walk_tree(2 * third);
	late_work(third);
	return 0;
}
