#include "binary/mpi_names.h"

#include <glib.h>
#include <string.h>

/* MPICH's twins for `use mpi_f08` start with pmpir_. */
static const char *const prefixes[] = { "mpi_", "mpix_", "pmpi_", "pmpix_", "pmpir_", "pmpixr_" };
/* In the order in which they come off. */
static const char *const suffixes[] = { "_", "_", "_large", "_c", "_f08ts", "_f08", "_fts", "_f" };

static size_t prefix_length(const char *symbol)
{
	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (!g_ascii_strncasecmp(symbol, prefixes[i], strlen(prefixes[i])))
			return strlen(prefixes[i]);
	return 0;
}

static bool is_twin_name(const char *symbol)
{
	return g_ascii_tolower(*symbol) == 'p' && prefix_length(symbol);
}

char *mpi_call_of(const char *symbol, bool *is_twin)
{
	size_t prefix = prefix_length(symbol);

	if (!prefix)
		return NULL;

	char *call = g_ascii_strdown(symbol + prefix, strcspn(symbol + prefix, ".@"));

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
		if (g_str_has_suffix(call, suffixes[i]))
			call[strlen(call) - strlen(suffixes[i])] = '\0';
	*is_twin = is_twin_name(symbol);
	return call;
}

bool mpi_is_usual_alias(const char *symbol)
{
	size_t prefix = prefix_length(symbol);

	if (!prefix || !symbol[prefix])
		return false;
	if (g_ascii_islower(*symbol))
		return g_str_has_suffix(symbol, "_") && !g_str_has_suffix(symbol, "__");
	return g_ascii_islower(symbol[prefix + 1]) && !strstr(symbol, "_f08") &&
	       !g_str_has_suffix(symbol, "_f");
}

const char *mpi_public_name(const char *name)
{
	return is_twin_name(name) && g_ascii_tolower(name[prefix_length(name) - 2]) != 'r'
		       ? name + 1
		       : name;
}
