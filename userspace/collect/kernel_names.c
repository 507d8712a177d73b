#include "collect/kernel_names.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES 4096
#define LARGEST_FUNCTION_BYTES (256U << 10)

struct kernel_symbol {
	uint64_t address;
	uint32_t name;	 /* an offset in the text, which also gives the file's order */
	uint32_t module; /* a hash of its name */
};

struct kernel_names {
	GArray *symbols;
	GString *text;
};

/* "ffffffff81000000 T name", and for a module's "\t[module]" after that. */
static void add_line(struct kernel_names *names, const char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);

	if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
		return;

	const char *name = rest + 3;
	size_t length = strcspn(name, "\t\n");
	const char *module = name + length;

	/* BPF programs come and go, and the padding before a function never runs. */
	if (!length || g_str_has_prefix(module, "\t[bpf]") || g_str_has_prefix(name, "__pfx_"))
		return;

	struct kernel_symbol symbol = { address, names->text->len, g_str_hash(module) };

	g_string_append_len(names->text, name, length);
	g_string_append_c(names->text, '\0');
	g_array_append_val(names->symbols, symbol);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	/* Of several names the kernel lists its favourite first, and the search finds the last. */
	return a->name > b->name ? -1 : 1;
}

struct kernel_names *kernel_names_read(const char *path)
{
	struct kernel_names *names = g_new(struct kernel_names, 1);
	FILE *file = fopen(path, "re");
	char line[1024];

	names->symbols = g_array_new(false, false, sizeof(struct kernel_symbol));
	names->text = g_string_new(NULL);
	if (!file)
		return names;
	while (fgets(line, sizeof(line), file))
		add_line(names, line);
	fclose(file);
	g_array_sort(names->symbols, compare_symbols);
	return names;
}

void kernel_names_free(struct kernel_names *names)
{
	if (!names)
		return;
	g_array_unref(names->symbols);
	g_string_free(names->text, true);
	g_free(names);
}

bool kernel_names_are_hidden(const struct kernel_names *names)
{
	return !names->symbols->len;
}

const char *kernel_names_find(const struct kernel_names *names, uint64_t address)
{
	const struct kernel_symbol *symbols = (const struct kernel_symbol *)names->symbols->data;
	size_t count = names->symbols->len, low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;

	/* The file gives no sizes. After a module's last function lies code that it does not list.
	 */
	const struct kernel_symbol *found = &symbols[low - 1];
	bool is_last = low == count || found[1].module != found->module ||
		       found[1].address - found->address > LARGEST_FUNCTION_BYTES;

	if (is_last && address / PAGE_BYTES != found->address / PAGE_BYTES)
		return NULL;
	return names->text->str + found->name;
}
