/* symbol_table.h - the symbols that name a file's code, and the choice among aliases. */
#pragma once

#include "binary/elf_file.h"

struct code_symbol {
	struct code_range code;
	uint32_t reach; /* the highest end of this symbol and those before it */
	uint8_t binding;
	const char *name;
};

struct symbol_table {
	GArray *functions; /* of struct code_symbol, sorted */
	GArray *labels;	   /* likewise: those without a size */
	bool is_complete;  /* it lists local functions too */
};

struct symbol_table symbol_table_new(void);
void symbol_table_release(struct symbol_table *table);

/*
 * Adds source's .symtab, or returns false if it has none. source is file itself or holds its debug
 * data. The names stay in source, which must outlive the table.
 */
bool symbol_table_add_symtab(struct symbol_table *table, struct elf_file *file,
			     const struct elf_file *source);
void symbol_table_add_dynsym(struct symbol_table *table, struct elf_file *file);

/* The first function of that name, or NULL. It looks at each. */
const struct code_symbol *symbol_table_find(const struct symbol_table *table, const char *name);

/* Call it after the last addition. */
void symbol_table_sort(struct symbol_table *table);

/* The innermost function that holds offset, under the best of its names; or NULL. */
const struct code_symbol *symbol_table_function(const struct symbol_table *table, uint32_t offset);
/* The last label at or before offset, or NULL. */
const struct code_symbol *symbol_table_label(const struct symbol_table *table, uint32_t offset);
/* Where the functions that start at or before offset end. */
uint32_t symbol_table_reach(const struct symbol_table *table, uint32_t offset);

/* The length of name without the version that a .symtab may append: "@@GLIBC_2.34". */
size_t symbol_length(const char *name);
