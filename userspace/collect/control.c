#include "collect/control.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

#define SIGN_OF_LIFE_NS (5 * NS_PER_MS)

static bool send_message(int socket, struct control_message *message, const char *text, int flags)
{
	g_strlcpy(message->text, text ? text : "", sizeof(message->text));

	size_t size = offsetof(struct control_message, text) + strlen(message->text) + 1;

	return TEMP_FAILURE_RETRY(send(socket, message, size, flags | MSG_NOSIGNAL)) > 0;
}

bool control_send(int socket, enum control_kind kind, int64_t value, const char *text)
{
	return send_message(socket, &(struct control_message){ .kind = kind, .value = value }, text,
			    0);
}

void control_send_welcome(int socket, const struct collector_options *options)
{
	struct control_message message = { .kind = CONTROL_WELCOME,
					   .value = options->way,
					   .total = options->frequency_hz };

	send_message(socket, &message, options->agent_address, 0);
}

void control_send_progress(int socket, const char *activity, int64_t done, int64_t total)
{
	struct control_message message = { .kind = CONTROL_PROGRESS,
					   .value = done,
					   .total = total };

	send_message(socket, &message, activity, MSG_DONTWAIT);
}

int control_receive(int socket, struct control_message *message, int timeout_ms)
{
	ssize_t size;

	if (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, timeout_ms) <= 0)
		return -ETIMEDOUT;
	/* A peer that left something unread causes one such error, ahead of its own last words. */
	do
		size = recv(socket, message, sizeof(*message), 0);
	while (size < 0 && (errno == ECONNRESET || errno == EINTR));
	message->text[sizeof(message->text) - 1] = '\0';
	return size > (ssize_t)offsetof(struct control_message, text) ? 0 : -EPIPE;
}

int control_receive_unless_stuck(int socket, struct control_message *message, pid_t other,
				 int idle_limit_s, void (*note_life)(void))
{
	uint64_t worked_ns = 0;

	for (int idle_s = 0; idle_s < idle_limit_s;) {
		uint64_t before_ns = worked_ns;
		int code = control_receive(socket, message, 1000);

		if (code != -ETIMEDOUT)
			return code;
		worked_ns = process_cpu_ns(other);
		idle_s = worked_ns > before_ns + SIGN_OF_LIFE_NS ? 0 : idle_s + 1;
		if (!idle_s && note_life)
			note_life();
	}
	return -ETIMEDOUT;
}
