#include "daemon/address.h"

#include <arpa/inet.h>
#include <glib.h>
#include <string.h>

bool address_parse(const char *text, union address *address)
{
	const char *colon = strrchr(text, ':');
	guint64 port;

	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, G_MAXUINT16, &port, NULL))
		return false;

	bool is_v6 = *text == '[' && colon[-1] == ']';
	g_autofree char *host = g_strndup(text + is_v6, colon - text - 2 * (size_t)is_v6);

	if (is_v6) {
		address->v6 =
			(struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
		return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
	}
	address->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
	return inet_pton(AF_INET, g_ascii_strcasecmp(host, "localhost") ? host : "127.0.0.1",
			 &address->v4.sin_addr) == 1;
}
