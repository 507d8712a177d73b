/* library.c - functions whose names and lines are known. Tests find lines by their comments. */
#include "library.h"

#include <stdlib.h>

#define FUNCTION __attribute__((noipa))

int a(int x);
int f(int x);
int before(int x);
int after(int x);
int calls_inlined(int x);
int mpi_helper_(int x);
int MPI_Send(int x);
#ifdef HOLDS_MPI
int PMPI_Send(int x) __attribute__((alias("MPI_Send")));
int PMPI_Wait(int x);
#endif

FUNCTION int before(int x)
{
	return from_header(x) + 1;
}

FUNCTION static int unexported(int x)
{
	return atoi(getenv("A") ?: "1") * x;
}

FUNCTION int after(int x)
{
	return unexported(x) + 2;
}

int __libc_after(int x) __attribute__((alias("after")));
static int __GI_after(int x) __attribute__((alias("after"), used));

static inline __attribute__((always_inline)) int middle(int x)
{
	return inner(x) + 3; /* calls inner */
}

FUNCTION int calls_inlined(int x)
{
	return middle(x) * 5; /* calls middle */
}

/* As mangled types, these would be "signed char" and "float". */
FUNCTION int a(int x)
{
	return x + 19;
}

FUNCTION int f(int x)
{
	return x + 23;
}

FUNCTION int mpi_helper_(int x)
{
	return x + 7;
}

#ifdef HOLDS_MPI
FUNCTION int PMPI_Wait(int x)
{
	return x + 29;
}
#endif

FUNCTION int MPI_Send(int x)
{
	return x + 11;
}

/* Assembly without unwind data: an exported label that has no size, then a local function. */
__asm__(".text\n"
	".globl sizeless\n"
	".type sizeless, @function\n"
	"sizeless: xor %eax, %eax; ret\n"
	".type local_assembly, @function\n"
	"local_assembly: xor %eax, %eax; ret\n"
	".size local_assembly, . - local_assembly\n");
