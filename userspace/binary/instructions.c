#include "binary/instructions.h"

/* For bfd.h, as in source_lines.c. */
#define PACKAGE "rankflame"

#include <dis-asm.h>
#include <glib.h>
#include <stdarg.h>

#define INSTRUCTION_BYTES_MAX 15

/* libopcodes tells of bytes that it does not know only in its text. */
static void look_for_complaint(bool *is_bad, const char *format, va_list arguments)
{
	char text[128];

	vsnprintf(text, sizeof(text), format, arguments);
	*is_bad |= strstr(text, "(bad)") || strstr(text, ".byte");
}

static G_GNUC_PRINTF(2, 3) int take_text(void *is_bad, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	look_for_complaint(is_bad, format, arguments);
	va_end(arguments);
	return 0;
}

static G_GNUC_PRINTF(3, 4) int take_styled_text(void *is_bad, int style G_GNUC_UNUSED,
						const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	look_for_complaint(is_bad, format, arguments);
	va_end(arguments);
	return 0;
}

static void ignore_address(bfd_vma address G_GNUC_UNUSED, disassemble_info *info G_GNUC_UNUSED)
{
}

bool instruction_skip(struct cursor *code)
{
	disassembler_ftype decode = disassembler(bfd_arch_i386, false, bfd_mach_x86_64, NULL);
	/* Before binutils 2.39 it has no last parameter, and takes no harm from the argument. */
	void (*prepare)(disassemble_info *, void *, fprintf_ftype, typeof(&take_styled_text)) =
		(void *)init_disassemble_info;
	disassemble_info info;
	bool is_bad = false;

	prepare(&info, &is_bad, take_text, take_styled_text);
	info.arch = bfd_arch_i386;
	info.mach = bfd_mach_x86_64;
	info.buffer = (bfd_byte *)code->at;
	info.buffer_length = MIN(cursor_left(code), INSTRUCTION_BYTES_MAX);
	info.print_address_func = ignore_address;

	int size = decode && info.buffer_length ? decode(0, &info) : 0;

	if (size <= 0 || is_bad)
		cursor_fail(code);
	return !cursor_take(code, size).failed;
}

/*
 * The kernel refuses the prefixes lock, cs, ds, es and ss, and traps. Worse, some kernels take the
 * opcode of a VEX, EVEX or XOP instruction for that of a jump or a nop, and emulate that instead.
 */
bool instruction_can_be_probed(struct cursor code)
{
	static const char plain_prefixes[] = "\x64\x65\x66\x67\xf2\xf3";
	static const char refused[] = "\xf0\x2e\x3e\x26\x36\xcc\xcd\xf4\xc4\xc5\x62\x8f\xd5";
	struct cursor whole = code;
	uint8_t first;

	do
		first = cursor_byte(&code);
	while (memchr(plain_prefixes, first, sizeof(plain_prefixes) - 1));
	return !memchr(refused, first, sizeof(refused) - 1) && instruction_skip(&whole);
}
