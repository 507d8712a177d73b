#include "store/compression.h"

#include <zstd.h>

#define LEVEL 1

static void free_compressor(void *context)
{
	ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

/* Making a context costs more than a small block does, so each thread keeps its own. */
static GPrivate compressor = G_PRIVATE_INIT(free_compressor);
static GPrivate decompressor = G_PRIVATE_INIT(free_decompressor);

static ZSTD_CCtx *own_compressor(void)
{
	ZSTD_CCtx *context = g_private_get(&compressor);

	if (context)
		return context;
	context = ZSTD_createCCtx();
	if (!context)
		g_error("out of memory");
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	g_private_set(&compressor, context);
	return context;
}

static ZSTD_DCtx *own_decompressor(void)
{
	ZSTD_DCtx *context = g_private_get(&decompressor);

	if (context)
		return context;
	context = ZSTD_createDCtx();
	if (!context)
		g_error("out of memory");
	g_private_set(&decompressor, context);
	return context;
}

void compress_append(GByteArray *out, const void *data, size_t size)
{
	size_t start = out->len, room = ZSTD_compressBound(size);

	g_byte_array_set_size(out, start + room);

	size_t written = ZSTD_compress2(own_compressor(), out->data + start, room, data, size);

	/* With this much room, only a failed allocation is left; GLib ends on those too. */
	if (ZSTD_isError(written))
		g_error("cannot compress: %s", ZSTD_getErrorName(written));
	g_byte_array_set_size(out, start + written);
}

void *decompress(const void *frame, size_t frame_size, size_t limit, size_t *size)
{
	/* Its two codes for errors are above any limit. */
	unsigned long long stated = ZSTD_getFrameContentSize(frame, frame_size);

	if (stated > limit)
		return NULL;

	g_autofree void *content = g_try_malloc(stated + 1);

	if (!content ||
	    ZSTD_decompressDCtx(own_decompressor(), content, stated, frame, frame_size) != stated)
		return NULL;
	*size = stated;
	return g_steal_pointer(&content);
}
