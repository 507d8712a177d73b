#include "binary/demangle.h"

#include <glib.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* RHEL and Fedora */
#endif

/* libiberty's stack grows with its input, and a crafted name expands without limit. */
#define MANGLED_MAX (16 << 10)
#define DEMANGLED_MAX (256 << 10)

#define FORTRAN_NAME "abcdefghijklmnopqrstuvwxyz0123456789_"

struct output {
	GString *text;
	jmp_buf too_long;
};

static void append_output(const char *text, size_t size, void *context)
{
	struct output *output = context;

	if (output->text->len + size > DEMANGLED_MAX)
		longjmp(output->too_long, 1);
	g_string_append_len(output->text, text, size);
}

/* The callback interface allocates nothing, so it can be left at any time. */
static bool run_libiberty(const char *symbol, int options, GString *name)
{
	struct output output = { .text = name };

	if (setjmp(output.too_long))
		return false;
	/* With its own limit, it refuses names of more than 1,024 bytes. */
	return cplus_demangle_v3_callback(symbol, options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  append_output, &output);
}

static bool demangle_cpp(const char *symbol, GString *name)
{
	if (!g_str_has_prefix(symbol, "_Z") || strlen(symbol) > MANGLED_MAX ||
	    !run_libiberty(symbol, 0, name))
		return false;
	g_string_replace(name, "[abi:cxx11]", "", 0);
	return true;
}

static bool is_fortran_name(const char *text, size_t length)
{
	return length && g_ascii_islower(*text) && strspn(text, FORTRAN_NAME) >= length;
}

static bool append_scope(GString *name, const char *text, size_t length)
{
	if (name->len)
		g_string_append(name, "::");
	g_string_append_len(name, text, length);
	return is_fortran_name(text, length);
}

/* __module_MOD_procedure, or __module.submodule_MOD_procedure */
static bool demangle_gfortran(const char *symbol, GString *name)
{
	const char *marker = strstr(symbol, "_MOD_");

	if (!g_str_has_prefix(symbol, "__") || !marker || marker < symbol + 2)
		return false;

	const char *module = symbol + 2, *dot = memchr(module, '.', marker - module);

	if (dot && !append_scope(name, module, dot - module))
		return false;
	module = dot ? dot + 1 : module;
	if (!append_scope(name, module, marker - module))
		return false;
	/* The procedures that gfortran makes itself, such as __final_m_T, are no Fortran names. */
	g_string_append_printf(name, "::%s", marker + strlen("_MOD_"));
	return marker[strlen("_MOD_")];
}

/* module_mp_procedure_, unless the marker occurs twice, which leaves the split unknown. */
static bool demangle_intel_fortran(const char *symbol, GString *name)
{
	const char *marker = strstr(symbol, "_mp_"), *end = symbol + strlen(symbol);

	if (!marker || strstr(marker + 1, "_mp_") || end[-1] != '_')
		return false;

	const char *procedure = marker + strlen("_mp_");

	return procedure < end && append_scope(name, symbol, marker - symbol) &&
	       append_scope(name, procedure, end - 1 - procedure);
}

/* _Q, then M module, S submodule and F host as far as there are any, then P procedure */
static bool demangle_flang(const char *symbol, GString *name)
{
	if (!g_str_has_prefix(symbol, "_Q"))
		return false;
	for (const char *at = symbol + 2; *at && strchr("MSFP", *at);) {
		char kind = *at++;
		size_t length = strspn(at, FORTRAN_NAME);

		/* A main program is a host without a name. */
		if ((length || kind != 'F') && !append_scope(name, at, length))
			return false;
		at += length;
		if (kind == 'P')
			return !*at;
	}
	return false;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

/* Keeps what tells code apart in the source, such as an OpenMP region's "._omp_fn.0". */
static void append_suffix(GString *name, const char *suffix)
{
	static const char *const copies[] = { "cold",	  "part",	"isra",	       "constprop",
					      "lto_priv", "localalias", "specialized", "llvm",
					      "__uniq",	  NULL };
	g_auto(GStrv) parts = g_strsplit(suffix, ".", -1);

	for (char **part = *parts ? parts + 1 : parts; *part; part++) {
		if (!g_strv_contains(copies, *part))
			g_string_append_printf(name, ".%s", *part);
		else if (part[1] && is_number(part[1]))
			part++;
	}
}

static const char *find_suffix(const char *symbol)
{
	const char *gfortran_marker = strstr(symbol, "_MOD_");

	return strchrnul(gfortran_marker ?: symbol + (*symbol != '\0'), '.');
}

/* To gfortran, calc_mp_energy_ is a procedure outside any module. */
static bool may_be_from_intel(const struct elf_file *file)
{
	return !file || !elf_file_names_library(file, DT_NEEDED, "libgfortran");
}

char *demangle(const struct elf_file *file, const char *symbol)
{
	static bool (*const demanglers[])(const char *, GString *) = {
		demangle_cpp,
		demangle_gfortran,
		demangle_flang,
	};
	const char *suffix = find_suffix(symbol);
	g_autofree char *stem = g_strndup(symbol, suffix - symbol);
	GString *name = g_string_new(NULL);
	bool is_demangled = false;

	for (size_t i = 0; i < G_N_ELEMENTS(demanglers) && !is_demangled; i++)
		is_demangled = demanglers[i](stem, g_string_truncate(name, 0));
	if (!is_demangled &&
	    !(demangle_intel_fortran(stem, g_string_truncate(name, 0)) && may_be_from_intel(file)))
		g_string_assign(name, stem);
	append_suffix(name, suffix);
	return g_string_free(name, false);
}

char *demangle_in_full(const char *symbol)
{
	GString *name = g_string_new(NULL);

	if (!g_str_has_prefix(symbol, "_Z") || strlen(symbol) > MANGLED_MAX ||
	    !run_libiberty(symbol, DMGL_PARAMS, name))
		g_string_assign(name, symbol);
	return g_string_free(name, false);
}
