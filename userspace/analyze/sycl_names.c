#include "analyze/sycl_names.h"

#include <glib.h>
#include <string.h>

#include "binary/demangle.h"

#define SYMBOL_PREFIX "_ZTS"
#define DEMANGLED_PREFIX "typeinfo name for "
/* On CUDA and HIP, each kernel has a twin for launches with an offset. */
#define TWIN_SUFFIX "_with_offset"
#define WRAPPERS_MAX 4

/* The templates that the runtime makes of a user's kernel, and which argument that is. */
static const struct {
	const char *prefix;
	guint argument;
	const char *suffix;
} wrappers[] = {
	{ "sycl::detail::__pf_kernel_wrapper<", 0, "" },
	{ "sycl::detail::RoundedRangeKernel<", 2, "" },
	{ "sycl::detail::RoundedRangeKernelWithKH<", 2, "" },
	{ "sycl::detail::reduction::MainKrn<", 0, "" },
	/* It combines partial results, and is none of the user's code. */
	{ "sycl::detail::reduction::AuxKrn<", 0, " [reduction]" },
};

bool sycl_is_kernel(const char *symbol)
{
	return symbol && g_str_has_prefix(symbol, SYMBOL_PREFIX);
}

/* At each separator outside brackets. NULL if those do not match, as in operator<. */
static GPtrArray *split(const char *text, size_t length, const char *separator)
{
	g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);
	size_t start = 0, depth = 0, step = strlen(separator);

	for (size_t i = 0; i < length; i++) {
		if (strchr("<({[", text[i])) {
			depth++;
		} else if (strchr(">)}]", text[i])) {
			if (!depth--)
				return NULL;
		} else if (!depth && i + step <= length && !strncmp(text + i, separator, step)) {
			g_ptr_array_add(parts, g_strndup(text + start, i - start));
			start = i + step;
			i = start - 1;
		}
	}
	g_ptr_array_add(parts, g_strndup(text + start, length - start));
	return depth ? NULL : g_steal_pointer(&parts);
}

/* Returns what is to follow the name, or NULL if it is no wrapper's. */
static const char *unwrap(GString *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(wrappers); i++) {
		size_t start = strlen(wrappers[i].prefix);

		if (!g_str_has_prefix(name->str, wrappers[i].prefix) ||
		    !g_str_has_suffix(name->str, ">"))
			continue;

		g_autoptr(GPtrArray) arguments =
			split(name->str + start, name->len - start - 1, ", ");

		if (!arguments || arguments->len <= wrappers[i].argument)
			return NULL;

		const char *inner = g_strchomp(arguments->pdata[wrappers[i].argument]);

		/* The runtime's word for a kernel that the user gave no name. */
		if (!strcmp(inner, "sycl::detail::auto_name"))
			return NULL;
		g_string_assign(name, inner);
		return wrappers[i].suffix;
	}
	return NULL;
}

/* "f<int>(float) const" becomes "f<int>", and "{lambda(int)#2}" becomes "{lambda#2}". */
static void cut_parameters(char *scope)
{
	char *end = strrchr(scope, ')');
	size_t depth = 0;

	if (!end || strchr(end, '>'))
		return;
	for (char *at = end; at > scope; at--) {
		depth += (*at == ')') - (*at == '(');
		if (depth)
			continue;

		const char *rest = *scope == '{' ? end + 1 : "";

		memmove(at, rest, strlen(rest) + 1);
		return;
	}
}

static bool is_lambda(const char *scope)
{
	return g_str_has_prefix(scope, "{lambda(");
}

/* A kernel with no name keeps its command group's number, since nothing else sets it apart. */
static void simplify_scopes(GString *name)
{
	g_autoptr(GPtrArray) scopes = split(name->str, name->len, "::");

	if (!scopes)
		return;

	const char *last = scopes->pdata[scopes->len - 1];
	bool is_named = !is_lambda(last) && *last != '$', follows_lambda = false;

	g_string_truncate(name, 0);
	for (guint i = 0; i < scopes->len; i++) {
		char *scope = scopes->pdata[i];
		bool is_body = follows_lambda && g_str_has_prefix(scope, "operator()");
		bool is_command_group = is_named && i + 2 < scopes->len &&
					g_str_has_prefix(scopes->pdata[i + 1], "operator()") &&
					strstr(scopes->pdata[i + 1], "sycl::handler") &&
					(is_lambda(scope) || *scope == '$');

		follows_lambda = is_lambda(scope) || *scope == '$';
		if (is_body || is_command_group)
			continue;
		cut_parameters(scope);
		g_string_append_printf(name, "%s%s", name->len ? "::" : "", scope);
	}
}

static char *demangle_kernel(const char *symbol)
{
	char *demangled = demangle(NULL, symbol);

	if (demangled || !g_str_has_suffix(symbol, TWIN_SUFFIX))
		return demangled;

	g_autofree char *original = g_strndup(symbol, strlen(symbol) - strlen(TWIN_SUFFIX));

	return demangle(NULL, original);
}

char *sycl_kernel_name(const char *symbol)
{
	g_autofree char *demangled = sycl_is_kernel(symbol) ? demangle_kernel(symbol) : NULL;

	if (!demangled || !g_str_has_prefix(demangled, DEMANGLED_PREFIX))
		return NULL;

	GString *name = g_string_new(demangled + strlen(DEMANGLED_PREFIX));
	const char *suffix = "", *next;

	/* Inline namespaces, which nobody writes. */
	g_string_replace(name, "sycl::_V1::", "sycl::", 0);
	g_string_replace(name, "cl::sycl::", "sycl::", 0);
	for (int i = 0; i < WRAPPERS_MAX && (next = unwrap(name)); i++)
		suffix = *next ? next : suffix;
	simplify_scopes(name);
	return g_string_free(g_string_append(name, suffix), false);
}
