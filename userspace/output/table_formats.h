/* table_formats.h - print a table. The caller checks the stream for errors. */
#pragma once

#include <stdio.h>

#include "analyze/table.h"
#include "output/units.h"

/* Aligned, in human units. Nothing is shortened, so the column of long names comes last. */
void table_write_text(const struct table *table, FILE *out);

/* Likewise, but indented, in order, without empty columns, and shortened to fit PAGE_WIDTH. */
void table_write_page(const struct table *table, FILE *out);

void table_write_csv(const struct table *table, FILE *out);
void table_write_json(const struct table *table, FILE *out);

/* A number as CSV and JSON have it: in the unit that the column's name gives. */
struct figure format_exact(enum cell_type type, uint64_t number);
