/* kernel_names.h - the kernel's functions, from a file in the format of /proc/kallsyms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kernel_names;

/* Takes a tenth of a second. A file that cannot be read, or hides its addresses, gives no names. */
struct kernel_names *kernel_names_read(const char *path);
void kernel_names_free(struct kernel_names *names);

bool kernel_names_are_hidden(const struct kernel_names *names);

/* NULL if no known function holds address. */
const char *kernel_names_find(const struct kernel_names *names, uint64_t address);
