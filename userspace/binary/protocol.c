#include "binary/protocol.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"

static const char *const body_types[MESSAGE_KINDS] = {
	[ASK_TABLE] = "(uat)",
	[ASK_SYMBOLS] = "(uat)",
	[ASK_LINES] = "(uat)",
	[ASK_FORGET] = "(uat)",
	[DEBUG_FILES] = "()",
	[WANT_DEBUG_FILES] = "(ayay)",
	[REPLY_ERROR] = "(iay)",
	[REPLY_TABLE] = "(ayuuat)",
	[REPLY_SYMBOLS] = "(ayaya(tbay))",
	[REPLY_LINES] = "a(uuuayay)",
	[ASK_ENTRIES] = "as",
	[ASK_RETURN_SITES] = "as",
	[REPLY_SITES] = "at",
	[ASK_RETURNS] = "as",
	[ASK_JUMPS_AWAY] = "as",
	[ASK_KERNEL] = "(uat)",
	[REPLY_KERNEL] = "ay",
	[ASK_LOCAL_ENTRIES] = "as",
	[ASK_VARIABLES] = "as",
	[ASK_AMD_KERNELS] = "(uat)",
	[REPLY_AMD_KERNELS] = "(ua(tayay))",
};

struct header {
	uint32_t kind, size;
};

static int wait_for(const struct channel *channel, short event)
{
	struct pollfd fds[] = { { channel->socket, event, 0 }, { channel->cancel_fd, POLLIN, 0 } };

	do {
		int64_t left_ns = channel->deadline_ns - now_ns();

		if (channel->deadline_ns && left_ns <= 0)
			return -ETIMEDOUT;
		poll(fds, G_N_ELEMENTS(fds), channel->deadline_ns ? left_ns / NS_PER_MS + 1 : -1);
	} while (!fds[0].revents && !fds[1].revents);
	return fds[1].revents ? -ECANCELED : 0;
}

static int send_bytes(const struct channel *channel, const void *bytes, size_t size, const int *fds,
		      size_t fd_count)
{
	for (size_t done = 0; done < size;) {
		int result = wait_for(channel, POLLOUT);

		if (result)
			return result;

		ssize_t sent = send_with_fds(channel->socket, (const char *)bytes + done,
					     size - done, fds, done ? 0 : fd_count, MSG_DONTWAIT);

		if (sent < 0 && errno != EAGAIN)
			return -EPIPE;
		done += MAX(sent, 0);
	}
	return 0;
}

int message_send(const struct channel *channel, enum message_kind kind, GVariant *body,
		 const int *fds, size_t fd_count)
{
	g_autoptr(GVariant) owned = g_variant_ref_sink(body);
	struct header header = { kind, g_variant_get_size(owned) };

	if (g_variant_get_size(owned) > MESSAGE_SIZE_MAX)
		return -EBADMSG;
	return send_bytes(channel, &header, sizeof(header), fds, fd_count)
		       ?: send_bytes(channel, g_variant_get_data(owned), header.size, NULL, 0);
}

static int receive_bytes(const struct channel *channel, void *bytes, size_t size,
			 struct message *message)
{
	for (size_t done = 0; done < size;) {
		int fds[PASSED_FDS_MAX], result = wait_for(channel, POLLIN);

		if (result)
			return result;

		ssize_t received = receive_with_fds(channel->socket, (char *)bytes + done,
						    size - done, fds, MSG_DONTWAIT);

		if (!received || (received < 0 && errno != EAGAIN))
			return -EPIPE;
		for (int i = 0; i < PASSED_FDS_MAX && fds[i] >= 0; i++) {
			if (message->fd_count < PASSED_FDS_MAX)
				message->fds[message->fd_count++] = fds[i];
			else
				close(fds[i]);
		}
		done += MAX(received, 0);
	}
	return 0;
}

int message_receive(const struct channel *channel, struct message *message)
{
	struct header header;

	message_release(message);

	int result = receive_bytes(channel, &header, sizeof(header), message);

	if (result)
		return result;
	if (header.kind >= MESSAGE_KINDS || header.size > MESSAGE_SIZE_MAX)
		return -EBADMSG;

	g_autofree char *bytes = g_malloc(header.size + 1);

	result = receive_bytes(channel, bytes, header.size, message);
	if (result)
		return result;
	message->kind = header.kind;
	message->body = g_variant_ref_sink(g_variant_new_from_data(
		G_VARIANT_TYPE(body_types[header.kind]), bytes, header.size, false, g_free, bytes));
	bytes = NULL;
	/* In any other form, a small message can stand for a vast value. */
	return g_variant_is_normal_form(message->body) ? 0 : -EBADMSG;
}

void message_release(struct message *message)
{
	g_clear_pointer(&message->body, g_variant_unref);
	while (message->fd_count)
		close(message->fds[--message->fd_count]);
}

static void clear_frame(void *frame)
{
	g_free(((struct source_frame *)frame)->function);
	g_free(((struct source_frame *)frame)->file);
}

GArray *source_frames_new(void)
{
	GArray *frames = g_array_new(false, false, sizeof(struct source_frame));

	g_array_set_clear_func(frames, clear_frame);
	return frames;
}
