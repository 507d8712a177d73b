#include "traced_child.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "binary/unwind_rows.h"
#include "binary_files.h"
#include "unwind_step.h"

#include <cmocka.h>

struct code_mapping {
	uint64_t start, end, offset;
	const char *path;
};

struct unwind_memory {
	const struct unwind_table *table;
	int memory_fd;
};

UNWIND_INLINE bool unwind_read_pool(struct unwind_memory *memory, __u32 position, __u64 *word)
{
	if (position >= memory->table->word_count)
		abort();
	*word = memory->table->words[position];
	return true;
}

UNWIND_INLINE bool unwind_read_stack(struct unwind_memory *memory, __u64 address, __u64 *word)
{
	return pread(memory->memory_fd, word, sizeof(*word), address) == sizeof(*word);
}

struct unwind_rule rule_in_table(const struct unwind_table *table, uint32_t offset)
{
	struct unwind_table_ref place = { 0, table->first_bucket, table->bucket_count };
	struct unwind_rule rule = { .kind = UNWIND_NO_DATA };

	unwind_find_rule(&(struct unwind_memory){ table, -1 }, &place, offset, &rule);
	return rule;
}

int traced_child_wait(struct traced_child *child)
{
	int status;

	assert_int_equal(waitpid(child->pid, &status, 0), child->pid);
	if (WIFSTOPPED(status)) {
		assert_int_equal(ptrace(PTRACE_GETREGS, child->pid, NULL, &child->registers), 0);
		return WSTOPSIG(status);
	}
	child->pid = 0;
	assert_int_equal(status, 0);
	return 0;
}

static void free_table(void *table)
{
	g_free(((struct unwind_table *)table)->words);
	g_free(table);
}

struct traced_child traced_child_start(const char *path, const char *argument)
{
	struct traced_child child = { .pid = fork() };
	char memory[64];

	if (!child.pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			_exit(0);
		execle(path, path, argument ?: "", NULL, (char *[]){ NULL });
		_exit(127);
	}
	if (!traced_child_wait(&child)) {
		print_message("skipped: this machine refuses ptrace\n");
		skip();
	}
	snprintf(memory, sizeof(memory), "/proc/%d/mem", child.pid);
	child.memory_fd = open(memory, O_RDWR | O_CLOEXEC);
	child.mappings = g_array_new(false, false, sizeof(struct code_mapping));
	child.tables = g_hash_table_new_full(NULL, NULL, NULL, free_table);
	return child;
}

void traced_child_end(struct traced_child *child)
{
	if (child->pid) {
		kill(child->pid, SIGKILL);
		waitpid(child->pid, NULL, 0);
	}
	close(child->memory_fd);
	g_array_unref(child->mappings);
	g_hash_table_unref(child->tables);
}

uint64_t traced_child_word(const struct traced_child *child, uint64_t address)
{
	uint64_t word = 0;

	assert_int_equal(pread(child->memory_fd, &word, sizeof(word), address), sizeof(word));
	return word;
}

static void read_mappings(struct traced_child *child)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", child->pid);
	g_autofree char *text = NULL;

	assert_true(g_file_get_contents(path, &text, NULL, NULL));
	g_array_set_size(child->mappings, 0);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		struct code_mapping mapping;
		const char *name = strpbrk(line, "/[");

		if (name && sscanf(line, "%lx-%lx r-xp %lx", &mapping.start, &mapping.end,
				   &mapping.offset) == 3) {
			mapping.path = g_intern_string(name);
			g_array_append_val(child->mappings, mapping);
		}
	}
}

static const struct code_mapping *find_mapping(struct traced_child *child, uint64_t address)
{
	for (int attempt = 0; attempt < 2; attempt++) {
		for (guint i = 0; i < child->mappings->len; i++) {
			const struct code_mapping *mapping =
				&g_array_index(child->mappings, struct code_mapping, i);

			if (address >= mapping->start && address < mapping->end)
				return mapping;
		}
		read_mappings(child);
	}
	return NULL;
}

static struct elf_file *open_mapped(struct traced_child *child, const struct code_mapping *mapping)
{
	if (strcmp(mapping->path, "[vdso]") != 0)
		return open_elf(mapping->path);

	size_t size = mapping->end - mapping->start;
	void *image = g_malloc(size);
	struct elf_file *file = NULL;

	assert_int_equal(pread(child->memory_fd, image, size, mapping->start), size);
	assert_int_equal(elf_file_open_memory(image, size, &file, NULL), 0);
	return file;
}

static struct unwind_table *find_table(struct traced_child *child,
				       const struct code_mapping *mapping)
{
	struct unwind_table *table = g_hash_table_lookup(child->tables, mapping->path);

	if (!table) {
		struct elf_file *file = open_mapped(child, mapping);

		table = g_new(struct unwind_table, 1);
		assert_int_equal(unwind_rows_build(file, table, NULL), 0);
		assert_null(file->damage);
		elf_file_free(file);
		g_hash_table_insert(child->tables, (void *)mapping->path, table);
	}
	return table;
}

void traced_child_walk(struct traced_child *child, struct walk *walk)
{
	const struct user_regs_struct *r = &child->registers;
	struct unwind_state state = {
		.pc = r->rip,
		.registers = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp,
			       r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15 },
		.known = UNWIND_ALL_KNOWN,
	};

	walk->count = walk->kinds_used = 0;
	for (walk->end = STACK_CONTINUES; !walk->end && walk->count < STACK_MAX_FRAMES;) {
		const struct code_mapping *mapping = find_mapping(child, unwind_address(&state));

		walk->pcs[walk->count++] = state.pc;
		if (!mapping) {
			walk->end = STACK_ANONYMOUS_CODE;
			return;
		}
		walk->last_path = mapping->path;
		walk->last_offset = unwind_address(&state) - mapping->start + mapping->offset;

		struct unwind_memory memory = { find_table(child, mapping), child->memory_fd };
		struct unwind_rule rule = rule_in_table(memory.table, walk->last_offset);

		walk->kinds_used |= 1U << rule.kind;
		walk->end = unwind_apply(&memory, &state, &rule);
	}
}
