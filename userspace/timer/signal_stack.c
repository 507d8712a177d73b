#include "timer/signal_stack.h"

#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/agent.h"

/* The program's own SA_ONSTACK handlers come to run on it too. Only what they touch is resident. */
#define OWN_BYTES (512U << 10)
/* The kernel refuses less. */
#define LEAST_BYTES 2048
/* x86-64 with AVX-512, for kernels that do not say. */
#define USUAL_FRAME_BYTES 4096
#define HANDLERS_BYTES 8192

static __thread stack_t own;
static __thread stack_t replaced; /* while ours is in its place */

static int set_stack(const stack_t *wanted, stack_t *before)
{
	return (int)syscall(SYS_sigaltstack, wanted, before);
}

static bool is_too_small(const stack_t *stack)
{
	KEEP_ERRNO;
	size_t frame = getauxval(AT_MINSIGSTKSZ) ?: USUAL_FRAME_BYTES;

	return !stack->ss_flags && stack->ss_size >= LEAST_BYTES &&
	       stack->ss_size < 2 * frame + HANDLERS_BYTES;
}

static int install(const stack_t *wanted)
{
	bool is_none = wanted->ss_flags == SS_DISABLE;

	if (!is_none && !is_too_small(wanted))
		return set_stack(wanted, NULL);
	if (set_stack(&own, NULL))
		return -1;
	replaced = is_none ? (stack_t){ .ss_flags = SS_DISABLE } : *wanted;
	return 0;
}

void signal_stack_add(void)
{
	stack_t present;

	if (own.ss_sp || set_stack(NULL, &present))
		return;

	void *start = mmap(NULL, OWN_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);

	if (start == MAP_FAILED)
		return;
	own = (stack_t){ .ss_sp = start, .ss_size = OWN_BYTES };
	install(&present);
}

void signal_stack_remove(void)
{
	stack_t present;

	if (!own.ss_sp || set_stack(NULL, &present) ||
	    (present.ss_sp == own.ss_sp && set_stack(&replaced, NULL)))
		return;
	munmap(own.ss_sp, own.ss_size);
	own.ss_sp = NULL;
}

int signal_stack_change(const stack_t *wanted, stack_t *before)
{
	stack_t present;

	if (!own.ss_sp || set_stack(NULL, &present))
		return set_stack(wanted, before);
	if (present.ss_sp == own.ss_sp)
		present = (stack_t){ replaced.ss_sp, replaced.ss_flags ?: present.ss_flags,
				     replaced.ss_size };
	if (wanted && install(wanted))
		return -1;
	if (before)
		*before = present;
	return 0;
}
