/* address.h - where to listen: 127.0.0.1:9742, [::1]:9742 or localhost:9742. No name is looked up.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

bool address_parse(const char *text, union address *address);
