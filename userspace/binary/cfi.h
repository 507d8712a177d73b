/* cfi.h - run a function's call frame instructions, to get the rule for each part of its code. */
#pragma once

#include "binary/frame_entries.h"
#include "binary/table_builder.h"

/* False if the instructions cannot be read: the rest of the function is then UNWIND_UNSUPPORTED. */
bool cfi_add_rows(const struct fde *fde, struct table_builder *builder);
