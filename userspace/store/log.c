#include "store/log.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "store/compression.h"
#include "store/reader.h"

#define MAX_SEGMENT_SIZE (256 << 20)

/* Numbers on disk are little-endian. */
struct stored_shortfall {
	uint64_t log_size, start_ns, samples, gpu_events;
	uint32_t error_number;
	uint32_t checksum; /* of all before it */
};

struct stored_header {
	char magic[16];
	uint32_t version;
	uint32_t unused;
	struct stored_shortfall shortfall;
};

struct stored_segment {
	uint32_t size;
	uint32_t checksum; /* of the zstd frame that follows */
};

_Static_assert(sizeof(struct stored_header) == LOG_HEADER_SIZE, "no padding");
_Static_assert(sizeof(struct stored_segment) == LOG_SEGMENT_HEADER_SIZE, "no padding");

static uint32_t stored_checksum(const void *data, size_t size)
{
	return GUINT32_TO_LE(crc32(0, data, size));
}

static uint32_t shortfall_checksum(const struct stored_shortfall *stored)
{
	return stored_checksum(stored, offsetof(struct stored_shortfall, checksum));
}

int log_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = TEMP_FAILURE_RETRY(
			pwrite(fd, (const char *)data + done, size - done, offset + done));

		if (written <= 0)
			return written ? -errno : -EIO;
		done += written;
	}
	return 0;
}

int log_write_header(int fd)
{
	struct stored_header header = {
		.magic = LOG_MAGIC,
		.version = GUINT32_TO_LE(STORE_FORMAT_VERSION),
	};

	return log_write_at(fd, &header, sizeof(header), 0);
}

int log_write_shortfall(int fd, const struct log_shortfall *shortfall)
{
	struct stored_shortfall stored = {
		.log_size = GUINT64_TO_LE(shortfall->log_size),
		.start_ns = GUINT64_TO_LE(shortfall->start_ns),
		.samples = GUINT64_TO_LE(shortfall->samples),
		.gpu_events = GUINT64_TO_LE(shortfall->gpu_events),
		.error_number = GUINT32_TO_LE(shortfall->error_number),
	};

	stored.checksum = shortfall_checksum(&stored);
	return log_write_at(fd, &stored, sizeof(stored), offsetof(struct stored_header, shortfall));
}

GBytes *log_frame_segment(const void *content, size_t size)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	struct stored_segment segment;

	g_byte_array_set_size(bytes, sizeof(segment));
	compress_append(bytes, content, size);
	segment.size = GUINT32_TO_LE(bytes->len - sizeof(segment));
	segment.checksum =
		stored_checksum(bytes->data + sizeof(segment), bytes->len - sizeof(segment));
	memcpy(bytes->data, &segment, sizeof(segment));
	/* A copy, since the array has kept room for content that does not compress. */
	return g_bytes_new(bytes->data, bytes->len);
}

static int read_at(int fd, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)data + done, size - done, offset + done));

		if (got <= 0)
			return got ? -errno : -EBADMSG;
		done += got;
	}
	return 0;
}

static struct log_shortfall read_shortfall(const struct stored_shortfall *stored)
{
	if (stored->checksum != shortfall_checksum(stored))
		return (struct log_shortfall){ 0 };
	return (struct log_shortfall){
		.log_size = GUINT64_FROM_LE(stored->log_size),
		.start_ns = GUINT64_FROM_LE(stored->start_ns),
		.samples = GUINT64_FROM_LE(stored->samples),
		.gpu_events = GUINT64_FROM_LE(stored->gpu_events),
		.error_number = GUINT32_FROM_LE(stored->error_number),
	};
}

int log_read_header(int fd, struct log_reader *reader)
{
	struct stored_header header;
	struct stat file;
	int status = read_at(fd, &header, sizeof(header), 0);

	if (status)
		return status;
	if (memcmp(header.magic, LOG_MAGIC, sizeof(header.magic)) != 0)
		return -EBADMSG;
	if (fstat(fd, &file))
		return -errno;
	*reader = (struct log_reader){
		.fd = fd,
		.size = file.st_size,
		.offset = sizeof(header),
		.version = GUINT32_FROM_LE(header.version),
		.shortfall = read_shortfall(&header.shortfall),
	};
	return 0;
}

int log_read_segment(struct log_reader *reader, void **content, size_t *size)
{
	struct stored_segment segment;

	if (reader->offset >= reader->size)
		return 0;

	int status = read_at(reader->fd, &segment, sizeof(segment), reader->offset);

	if (status)
		return status;

	uint64_t start = reader->offset + sizeof(segment);
	uint32_t frame_size = GUINT32_FROM_LE(segment.size);

	if (!frame_size || frame_size > MAX_SEGMENT_SIZE || start + frame_size > reader->size)
		return -EBADMSG;

	g_autofree void *frame = g_malloc(frame_size);

	status = read_at(reader->fd, frame, frame_size, start);
	if (status)
		return status;
	if (segment.checksum != stored_checksum(frame, frame_size))
		return -EBADMSG;
	*content = decompress(frame, frame_size, MAX_SEGMENT_SIZE, size);
	if (!*content)
		return -EBADMSG;
	reader->offset = start + frame_size;
	return 1;
}
