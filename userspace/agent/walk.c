#include "agent/walk.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/index.h"

struct unwind_memory {
	const uint64_t *pool;
	uint64_t stack_start, stack_end;
};

#include "unwind_step.h"

UNWIND_INLINE bool unwind_read_pool(struct unwind_memory *memory, __u32 position, __u64 *word)
{
	if (position >= UNWIND_POOL_WORDS)
		return false;
	*word = memory->pool[position];
	return true;
}

UNWIND_INLINE bool unwind_read_stack(struct unwind_memory *memory, __u64 address, __u64 *word)
{
	if (address < memory->stack_start || address > memory->stack_end - sizeof(*word))
		return false;
	memcpy(word, (const void *)address, sizeof(*word));
	return true;
}

/* All of the stack from bottom to top is mapped; nothing at or below foreign belongs to it. */
static __thread struct {
	bool is_known;
	uint64_t top, bottom, foreign;
} own_stack;

static void find_own_stack(void)
{
	pthread_attr_t attributes;
	void *start;
	size_t size;

	own_stack.is_known = true;
	if (syscall(SYS_gettid) == getpid()) {
		/* These bytes lie above every frame, and below the environment's text. */
		own_stack.top = own_stack.bottom = getauxval(AT_RANDOM) & ~UINT64_C(7);
		return;
	}
	if (pthread_getattr_np(pthread_self(), &attributes) != 0)
		return;
	if (pthread_attr_getstack(&attributes, &start, &size) == 0) {
		own_stack.bottom = (uintptr_t)start;
		own_stack.foreign = own_stack.bottom - 1;
		own_stack.top = (own_stack.bottom + size) & ~UINT64_C(7);
	}
	pthread_attr_destroy(&attributes);
}

/*
 * The main thread's stack grows, and without a limit anything may come to lie in its path. But
 * there is always a gap below it, and msync() fails on a gap. It runs once for each new depth.
 */
static bool extend_main_stack(uint64_t sp)
{
	uint64_t page = sp & ~(uint64_t)(STACK_PAGE_SIZE - 1);

	if (syscall(SYS_msync, page, own_stack.top - page, MS_ASYNC) < 0)
		return false;
	own_stack.bottom = page;
	return true;
}

static bool is_on_own_stack(uint64_t address)
{
	return address < own_stack.top && address > own_stack.foreign &&
	       (address >= own_stack.bottom || extend_main_stack(address));
}

uint64_t walk_stack_top(uint64_t sp)
{
	if (!own_stack.is_known)
		find_own_stack();
	if (is_on_own_stack(sp))
		return own_stack.top;
	if (sp < own_stack.top && sp > own_stack.foreign)
		own_stack.foreign = sp | (STACK_PAGE_SIZE - 1);
	return 0;
}

/* It leaves out the red zone, without which the collector can do. */
static void mark_slice(struct unwind_memory *memory, struct walk *walk)
{
	uint64_t start = walk->resume.registers[UNWIND_RSP] & ~UINT64_C(7);

	unwind_settle(memory, &walk->resume);
	if (start < memory->stack_start || start >= memory->stack_end)
		return;

	uint64_t left = memory->stack_end - start;
	uint64_t limit = AGENT_SLICE_MAX - start % STACK_PAGE_SIZE;

	walk->slice_start = start;
	walk->slice_size = left < limit ? left : limit;
}

static void walk_on(struct unwind_memory memory, struct unwind_view view,
		    struct stack_frame *frames, struct walk *walk)
{
	struct unwind_mapping mapping = { 0 };
	struct unwind_state *state = &walk->resume;

	while (walk->end == STACK_CONTINUES && walk->frame_count < STACK_MAX_FRAMES) {
		struct stack_frame frame = { .address = unwind_address(state) };

		if (!memory.stack_end) {
			walk->end = STACK_UNREADABLE;
		} else if (unwind_mapping_holds(&mapping, frame.address) ||
			   unwind_find_mapping(&memory, view.space, frame.address, &mapping)) {
			frame.mapping = mapping.serial;
			walk->end = unwind_step(&memory, &mapping, state);
		} else {
			walk->end = STACK_NO_TABLE;
		}
		if (frames)
			frames[walk->frame_count] = frame;
		walk->frame_count++;
		walk->hash = hash_word(hash_word(walk->hash, frame.address), frame.mapping);
	}
	if (walk->end == STACK_CONTINUES)
		walk->end = STACK_TOO_DEEP;
	if (walk->end == STACK_NO_TABLE)
		mark_slice(&memory, walk);
	else
		*state = (struct unwind_state){ 0 };
	walk->hash = hash_word(walk->hash, walk->end);
}

void walk_stack(const struct caller *caller, uint64_t stack_top, struct unwind_view view,
		struct stack_frame *frames, struct walk *walk)
{
	*walk = (struct walk){ .resume = {
				       .pc = caller->pc,
				       .registers = { [UNWIND_RSP] = caller->sp,
						      [UNWIND_RBP] = caller->frame_pointer },
				       .known = UNWIND_BIT(UNWIND_RSP) | UNWIND_BIT(UNWIND_RBP),
				       .is_return_address = true,
			       } };
	walk_on((struct unwind_memory){ view.pool, caller->sp, stack_top }, view, frames, walk);
}

void walk_interrupted(const ucontext_t *context, struct unwind_view view,
		      struct stack_frame *frames, struct walk *walk)
{
	/* x86-64, in DWARF's order. */
	static const uint8_t order[UNWIND_REGISTERS] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX,
							 REG_RSI, REG_RDI, REG_RBP, REG_RSP,
							 REG_R8,  REG_R9,  REG_R10, REG_R11,
							 REG_R12, REG_R13, REG_R14, REG_R15 };
	const greg_t *registers = context->uc_mcontext.gregs;
	uint64_t sp = registers[REG_RSP];
	uint64_t start = is_on_own_stack(sp - STACK_RED_ZONE) ? sp - STACK_RED_ZONE : sp;

	*walk = (struct walk){ .resume = { .pc = registers[REG_RIP], .known = UNWIND_ALL_KNOWN } };
	for (int i = 0; i < UNWIND_REGISTERS; i++)
		walk->resume.registers[i] = registers[order[i]];
	if (is_on_own_stack(sp)) {
		walk_on((struct unwind_memory){ view.pool, start, own_stack.top }, view, frames,
			walk);
		return;
	}

	/* On a coroutine's stack only the leaf is known, and even its mapping may be news. */
	struct unwind_memory memory = { .pool = view.pool };
	struct unwind_mapping mapping;

	frames[0] = (struct stack_frame){ .address = walk->resume.pc };
	walk->frame_count = 1;
	walk->end = unwind_find_mapping(&memory, view.space, walk->resume.pc, &mapping)
			    ? STACK_UNREADABLE
			    : STACK_NO_TABLE;
}
