#include "damaged_text.h"

char *damaged_text(GRand *random, const char *text)
{
	g_autoptr(GString) damaged = g_string_new(text);

	for (int left = g_rand_int_range(random, 1, 5); left && damaged->len; left--) {
		size_t at = g_rand_int_range(random, 0, (int32_t)damaged->len);
		char byte = damaged->str[at];

		switch (g_rand_int_range(random, 0, 4)) {
		case 0:
			damaged->str[at] = (char)g_rand_int_range(random, 1, 256);
			break;
		case 1:
			g_string_erase(damaged, at, 1);
			break;
		case 2:
			g_string_truncate(damaged, at);
			break;
		default:
			for (int i = 1 << g_rand_int_range(random, 0, 12); i; i--)
				g_string_insert_c(damaged, at, byte);
		}
	}
	return g_strdup(damaged->str);
}
