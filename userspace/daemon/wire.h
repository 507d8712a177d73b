/* wire.h - a line of JSON each way on a stream socket, and perhaps bytes after it. */
#pragma once

#include "history/snapshot.h"

#include <stdbool.h>

bool wire_send_bytes(int fd, const void *data, size_t size);
/* Takes message. */
bool wire_send(int fd, json_object *message);

/* {key: text} */
json_object *wire_text(const char *key, const char *text);
/* NULL unless it is there and a string. */
const char *wire_get_text(json_object *message, const char *key);

/* Appends what one read gives. False at the end, or on failure. */
bool wire_read(int fd, GString *buffer);

/* Takes the first line off buffer. NULL if none is whole; one that is no object gives an empty one.
 */
json_object *wire_take(GString *buffer);

/* Reads until a line is whole. NULL if none comes, within max_bytes and by deadline_ns. */
json_object *wire_receive(int fd, GString *buffer, size_t max_bytes, uint64_t deadline_ns);
bool wire_wait(int fd, uint64_t deadline_ns);
