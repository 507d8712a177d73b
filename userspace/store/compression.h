/* compression.h - zstd frames that state their size and carry a checksum. */
#pragma once

#include <glib.h>

/* Appends one frame to out. */
void compress_append(GByteArray *out, const void *data, size_t size);

/* For g_free(). NULL unless frame is one whole frame of at most limit bytes of content. */
void *decompress(const void *frame, size_t frame_size, size_t limit, size_t *size);
