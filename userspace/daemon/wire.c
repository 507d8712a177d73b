#include "daemon/wire.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"

#define READ_BYTES 65536

bool wire_send_bytes(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return false;
		done += MAX(sent, 0);
	}
	return true;
}

bool wire_send(int fd, json_object *message)
{
	g_autofree char *line = g_strconcat(
		json_object_to_json_string_ext(message, JSON_C_TO_STRING_PLAIN), "\n", NULL);

	json_object_put(message);
	return wire_send_bytes(fd, line, strlen(line));
}

json_object *wire_text(const char *key, const char *text)
{
	json_object *message = json_object_new_object();

	json_object_object_add(message, key, json_object_new_string(text));
	return message;
}

const char *wire_get_text(json_object *message, const char *key)
{
	json_object *value = json_object_object_get(message, key);

	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

bool wire_read(int fd, GString *buffer)
{
	char piece[READ_BYTES];
	ssize_t size = recv(fd, piece, sizeof(piece), 0);

	g_string_append_len(buffer, piece, MAX(size, 0));
	return size > 0 || (size < 0 && errno == EINTR);
}

json_object *wire_take(GString *buffer)
{
	char *end = memchr(buffer->str, '\n', buffer->len);

	if (!end)
		return NULL;
	*end = '\0';

	g_autoptr(json_object) message = json_tokener_parse(buffer->str);

	g_string_erase(buffer, 0, end + 1 - buffer->str);
	return json_object_is_type(message, json_type_object) ? g_steal_pointer(&message)
							      : json_object_new_object();
}

bool wire_wait(int fd, uint64_t deadline_ns)
{
	struct pollfd waiting = { fd, POLLIN, 0 };

	for (uint64_t time_ns; (time_ns = now_ns()) < deadline_ns;)
		if (poll(&waiting, 1,
			 (int)MIN((deadline_ns - time_ns) / NS_PER_MS + 1, INT32_MAX)) > 0)
			return true;
	return false;
}

json_object *wire_receive(int fd, GString *buffer, size_t max_bytes, uint64_t deadline_ns)
{
	while (!memchr(buffer->str, '\n', MIN(buffer->len, max_bytes)))
		if (buffer->len >= max_bytes || !wire_wait(fd, deadline_ns) ||
		    !wire_read(fd, buffer))
			return NULL;
	return wire_take(buffer);
}
