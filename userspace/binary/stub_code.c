#include "binary/stub_code.h"

#include <glib.h>

static const struct form {
	const char *opcode;
	uint8_t opcode_size, operand_size;
	enum stub_effect effect;
} forms[] = {
	/* Procedure linkage tables, of GNU ld, gold, lld and mold. */
	{ BYTES("\xff\x25"), 4, STUB_JUMP_SLOT },
	{ BYTES("\x68"), 4, STUB_PUSH_INDEX },
	{ BYTES("\xe9"), 4, STUB_LEAVE },
	{ BYTES("\xf3\x0f\x1e\xfa"), 0, STUB_PLAIN }, /* endbr64 */
	{ BYTES("\xf2\xff\x25"), 4, STUB_JUMP_SLOT }, /* bnd jmp */
	{ BYTES("\xf2\xe9"), 4, STUB_LEAVE },	      /* bnd jmp */
	{ BYTES("\xff\x35"), 4, STUB_PUSH_SLOT },
	{ BYTES("\x41\xbb"), 4, STUB_PLAIN }, /* mov $index,%r11d */
	{ BYTES("\x41\x53"), 0, STUB_PUSH },  /* push %r11 */

	/* _init, _fini, frame_dummy and __do_global_dtors_aux. */
	{ BYTES("\x48\x83\xec\x08"), 0, STUB_PUSH }, /* sub $8,%rsp */
	{ BYTES("\x48\x83\xc4\x08"), 0, STUB_POP },  /* add $8,%rsp */
	{ BYTES("\x55"), 0, STUB_PUSH_RBP },
	{ BYTES("\x48\x89\xe5"), 0, STUB_SET_RBP },
	{ BYTES("\x5d"), 0, STUB_POP_RBP },
	{ BYTES("\x48\x8b\x05"), 4, STUB_PLAIN }, /* mov x(%rip),%rax */
	{ BYTES("\x48\xc7\xc0"), 4, STUB_PLAIN }, /* mov $x,%rax */
	{ BYTES("\x48\x8b\x3d"), 4, STUB_PLAIN }, /* mov x(%rip),%rdi */
	{ BYTES("\x48\x8d\x3d"), 4, STUB_PLAIN }, /* lea x(%rip),%rdi */
	{ BYTES("\xb8"), 4, STUB_PLAIN },	  /* mov $x,%eax */
	{ BYTES("\xbe"), 4, STUB_PLAIN },	  /* mov $x,%esi */
	{ BYTES("\xbf"), 4, STUB_PLAIN },	  /* mov $x,%edi */
	{ BYTES("\x48\x85\xc0"), 0, STUB_PLAIN }, /* test %rax,%rax */
	{ BYTES("\x80\x3d"), 5, STUB_PLAIN },	  /* cmpb $y,x(%rip) */
	{ BYTES("\x48\x83\x3d"), 5, STUB_PLAIN }, /* cmpq $y,x(%rip) */
	{ BYTES("\xc6\x05"), 5, STUB_PLAIN },	  /* movb $y,x(%rip) */
	{ BYTES("\x74"), 1, STUB_PLAIN },	  /* je */
	{ BYTES("\x75"), 1, STUB_PLAIN },	  /* jne */
	{ BYTES("\xe8"), 4, STUB_PLAIN },	  /* call */
	{ BYTES("\x67\xe8"), 4, STUB_PLAIN },	  /* call, as the linker relaxes the next */
	{ BYTES("\xff\x15"), 4, STUB_PLAIN },	  /* call *x(%rip) */
	{ BYTES("\xff\xd0"), 0, STUB_PLAIN },	  /* call *%rax */
	{ BYTES("\xeb"), 1, STUB_LEAVE },
	{ BYTES("\xc3"), 0, STUB_LEAVE },

	{ BYTES("\xcc"), 0, STUB_PADDING },
	{ BYTES("\x90"), 0, STUB_PADDING },
	{ BYTES("\x0f\x1f\x00"), 0, STUB_PADDING },
	{ BYTES("\x0f\x1f\x40"), 1, STUB_PADDING },
	{ BYTES("\x0f\x1f\x44"), 2, STUB_PADDING },
	{ BYTES("\x0f\x1f\x80"), 4, STUB_PADDING },
	{ BYTES("\x0f\x1f\x84"), 5, STUB_PADDING },
};

struct stub_instruction stub_decode(struct cursor *code)
{
	struct cursor unprefixed = *code;

	/* Prefixes only make a no-op longer. */
	for (int i = 0; i < 8; i++)
		if (!cursor_accept(&unprefixed, BYTES("\x66")) &&
		    !cursor_accept(&unprefixed, BYTES("\x2e")))
			break;
	for (const struct form *form = forms; form < forms + G_N_ELEMENTS(forms); form++) {
		struct cursor rest = form->effect == STUB_PADDING ? unprefixed : *code;

		if (!cursor_accept(&rest, form->opcode, form->opcode_size))
			continue;

		struct cursor operand = cursor_take(&rest, form->operand_size);
		struct stub_instruction found = { form->effect, rest.at - code->at,
						  cursor_signed(&operand, 4) };

		if (rest.failed)
			break;
		*code = rest;
		return found;
	}
	return (struct stub_instruction){ .effect = STUB_UNKNOWN };
}
