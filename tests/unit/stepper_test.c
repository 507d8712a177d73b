/* stepper_test.c - tables and stepper on real processes, against the true calls and against libdw.
 */
#include <elfutils/libdwfl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "binary_files.h"
#include "fuzz_rounds.h"
#include "traced_child.h"

#include <cmocka.h>

#define KIND(kind) (1U << (kind))
#define INSTRUCTION_SIZE_MAX 15

/* The calls in progress, as seen by watching every instruction. */
struct calls {
	struct {
		uint64_t return_address, slot;
	} open[STACK_MAX_FRAMES];
	size_t count;
};

static void open_call(struct calls *calls, uint64_t return_address, uint64_t slot)
{
	assert_true(calls->count < STACK_MAX_FRAMES);
	calls->open[calls->count].return_address = return_address;
	calls->open[calls->count++].slot = slot;
}

/* Runs one instruction, or enters a signal handler. False once the program has ended. */
static bool step(struct traced_child *child, struct calls *calls)
{
	const struct user_regs_struct before = child->registers, *now = &child->registers;
	int stop, signal = 0;

	do {
		assert_int_equal(ptrace(PTRACE_SINGLESTEP, child->pid, NULL, (long)signal), 0);
		stop = traced_child_wait(child);
		signal = stop == SIGUSR1 ? stop : signal;
	} while (stop && stop != SIGTRAP);
	if (!stop)
		return false;

	uint64_t top = now->rsp < before.rsp && (signal || now->rsp == before.rsp - 8)
			       ? traced_child_word(child, now->rsp)
			       : 0;

	if (signal)
		open_call(calls, before.rip, before.rsp - 8);
	if (signal ||
	    (top > before.rip && top <= before.rip + INSTRUCTION_SIZE_MAX && now->rip != top))
		open_call(calls, top, now->rsp);
	else if (calls->count && now->rip == calls->open[calls->count - 1].return_address &&
		 now->rsp > calls->open[calls->count - 1].slot)
		calls->count--;
	return true;
}

static void run_to_entry(struct traced_child *child)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/auxv", child->pid);
	g_autofree Elf64_auxv_t *values = NULL;
	uint64_t entry = 0;

	assert_true(g_file_get_contents(path, (char **)&values, NULL, NULL));
	for (const Elf64_auxv_t *value = values; value->a_type != AT_NULL; value++)
		if (value->a_type == AT_ENTRY)
			entry = value->a_un.a_val;

	uint64_t code = traced_child_word(child, entry);

	assert_int_equal(ptrace(PTRACE_POKETEXT, child->pid, entry, (code & ~0xffUL) | 0xcc), 0);
	assert_int_equal(ptrace(PTRACE_CONT, child->pid, NULL, NULL), 0);
	assert_int_equal(traced_child_wait(child), SIGTRAP);
	child->registers.rip = entry;
	assert_int_equal(ptrace(PTRACE_POKETEXT, child->pid, entry, code), 0);
	assert_int_equal(ptrace(PTRACE_SETREGS, child->pid, NULL, &child->registers), 0);
}

/* GCC's two leaf functions for transactional memory, the one place left without rules. */
static struct code_range undescribed_code(const char *path)
{
	return (struct code_range){ range_of_symbol(path, "deregister_tm_clones").start,
				    range_of_symbol(path, "__do_global_dtors_aux").start };
}

static bool is_excused(const struct walk *walk, const char *path, struct code_range undescribed)
{
	return walk->end == STACK_NO_UNWIND_DATA && walk->count == 1 &&
	       !strcmp(strrchr(walk->last_path, '/') ?: "", strrchr(path, '/')) &&
	       code_range_holds(undescribed, walk->last_offset);
}

static bool has_callers(const struct walk *walk, const struct calls *calls)
{
	if (walk->count != calls->count + 1)
		return false;
	for (size_t i = 0; i < calls->count; i++)
		if (walk->pcs[calls->count - i] != calls->open[i].return_address)
			return false;
	return true;
}

/* Returns the kinds of rule that were used. With jumps, only the outermost call stays known. */
static uint32_t check_every_instruction(const char *name, bool from_loader, bool with_jumps)
{
	const char *path = binary_path(name);
	struct code_range undescribed = undescribed_code(path);
	struct traced_child child = traced_child_start(path, with_jumps ? "jumps" : NULL);
	struct calls calls = { .count = 0 };
	uint32_t kinds = 0;
	struct walk walk;

	if (!from_loader)
		run_to_entry(&child);
	do {
		traced_child_walk(&child, &walk);
		kinds |= walk.kinds_used;

		bool is_right = with_jumps && calls.count
					? walk.pcs[walk.count - 1] == calls.open[0].return_address
					: has_callers(&walk, &calls);

		if (!(walk.end == STACK_COMPLETE && is_right) &&
		    !is_excused(&walk, path, undescribed))
			fail_msg("%s: from %#lx, %zu frames of %zu, with end %d at %s+%#lx", name,
				 walk.pcs[0], walk.count, calls.count + 1, walk.end, walk.last_path,
				 walk.last_offset);
	} while (step(&child, &calls));
	traced_child_end(&child);
	return kinds;
}

static void every_instruction_from_the_loader_on_has_its_true_callers(void **state G_GNUC_UNUSED)
{
	uint32_t special =
		KIND(UNWIND_PLT) | KIND(UNWIND_DEREF) | KIND(UNWIND_SIGNAL) | KIND(UNWIND_CLONE);

	assert_int_equal(check_every_instruction("frames-ld", true, false) & special, special);
}

static void so_it_is_in_every_layout(void **state G_GNUC_UNUSED)
{
	const char *names[] = { "frames-lld",	      "frames-ibt",    "frames-lld-ibt",
				"frames-no-pie",      "frames-static", "frames-static-pie",
				"frames-debug-frame", "frames-gold" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		assert_true(check_every_instruction(names[i], false, false) & KIND(UNWIND_SIGNAL));
}

static void longjmp_and_setcontext_lead_to_the_root(void **state G_GNUC_UNUSED)
{
	check_every_instruction("frames-static", false, true);
}

static int add_libdw_frame(Dwfl_Frame *frame, void *context)
{
	struct walk *walk = context;

	if (walk->count == STACK_MAX_FRAMES || !dwfl_frame_pc(frame, &walk->pcs[walk->count], NULL))
		return DWARF_CB_ABORT;
	walk->count++;
	return DWARF_CB_OK;
}

static Dwfl *attach_libdw(pid_t pid)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_linux_proc_find_elf,
						  .find_debuginfo = dwfl_build_id_find_debuginfo };
	Dwfl *session = dwfl_begin(&callbacks);

	assert_int_equal(dwfl_linux_proc_report(session, pid), 0);
	assert_int_equal(dwfl_report_end(session, NULL, NULL), 0);
	assert_int_equal(dwfl_linux_proc_attach(session, pid, true), 0);
	return session;
}

static void run_for(struct traced_child *child, long microseconds)
{
	int signal = 0;

	assert_int_equal(ptrace(PTRACE_CONT, child->pid, NULL, NULL), 0);
	g_usleep(microseconds);
	kill(child->pid, SIGSTOP);
	while ((signal = traced_child_wait(child)) != SIGSTOP)
		assert_int_equal(ptrace(PTRACE_CONT, child->pid, NULL, (long)signal), 0);
}

static void samples_agree_with_libdw(void **state G_GNUC_UNUSED)
{
	const uint32_t special = KIND(UNWIND_PLT) | KIND(UNWIND_DEREF) | KIND(UNWIND_SIGNAL);
	struct traced_child child = traced_child_start(binary_path("frames-ld"), "spin");
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct walk ours;
	uint32_t kinds = 0;

	/* Start-up is over once the handler has run. libdw knows no rule for crt code. */
	do {
		run_for(&child, 1000);
		traced_child_walk(&child, &ours);
	} while (!(ours.kinds_used & KIND(UNWIND_SIGNAL)));

	Dwfl *session = attach_libdw(child.pid);

	for (long i = 0; i < fuzz_rounds(1000) || (kinds & special) != special; i++) {
		struct walk theirs = { .count = 0 };

		assert_true(i < fuzz_rounds(50000));
		run_for(&child, g_rand_int_range(random, 10, 300));
		traced_child_walk(&child, &ours);
		dwfl_getthread_frames(session, child.pid, add_libdw_frame, &theirs);
		assert_int_equal(ours.end, STACK_COMPLETE);
		assert_int_equal(ours.count, theirs.count);
		assert_memory_equal(ours.pcs, theirs.pcs, ours.count * sizeof(*ours.pcs));
		kinds |= ours.kinds_used;
	}
	assert_true(g_hash_table_contains(child.tables, g_intern_string("[vdso]")));
	dwfl_end(session);
	traced_child_end(&child);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_instruction_from_the_loader_on_has_its_true_callers),
		cmocka_unit_test(so_it_is_in_every_layout),
		cmocka_unit_test(longjmp_and_setcontext_lead_to_the_root),
		cmocka_unit_test(samples_agree_with_libdw),
	};

	unsetenv("DEBUGINFOD_URLS");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
