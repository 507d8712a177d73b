/* unwind_rows.h - make a file's unwind table. */
#pragma once

#include "binary/elf_file.h"
#include "binary/worker.h"

/* What cannot be read gets no rule, and is noted as damage to the file. */
int unwind_rows_build(struct elf_file *file, struct unwind_table *table, struct error *err);
