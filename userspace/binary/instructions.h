/* instructions.h - step through machine code, with libopcodes. x86-64 throughout. */
#pragma once

#include "base/cursor.h"

/* Moves past one instruction. False, with code failed, if there is none or it is not known. */
bool instruction_skip(struct cursor *code);

/* Whether the kernel can put a uprobe on the instruction that comes next, and run it rightly. */
bool instruction_can_be_probed(struct cursor code);
