/*
 * plants.h - what the made-up drivers answer: the text of a file, in which these are replaced.
 *
 *   {N/s}         a counter that has grown by N a second since boot
 *   {fail ERRNO}  the whole question fails so
 *   {reach PATH}  nothing, after a look at PATH, which may hang
 */
#pragma once

#include <stddef.h>

#define DRM_NODE_MAJOR 226
#define PLANT_BYTES 4096

/* Returns a negative errno, -ENOENT if nothing is planted. Notes the question in the log. */
int plant_read(const char *path, char text[PLANT_BYTES]);
