/*
 * opencl_transfers.c - the commands that move bytes.
 *
 * Sizes are worked out only once the driver has accepted a command: before that, its pointers and
 * handles may be anything.
 */
#include "agent/index.h"
#include "agent/lock.h"
#include "agent/opencl.h"

/* The body of a hook that returns a status. The rest are its arguments up to the wait list. */
#define TRANSFER(function, direction, is_blocking, bytes, ...)                     \
	OPENCL_COMMAND(command, queue, is_blocking, event);                        \
	cl_int status = opencl_next.function(queue, __VA_ARGS__, EVENT_ARGUMENTS); \
	return end_transfer(&command, status, #function, direction, status ? 0 : (bytes))

static cl_int end_transfer(struct opencl_command *command, cl_int status, const char *name,
			   enum agent_direction direction, uint64_t bytes)
{
	return opencl_command_end(
		command, status,
		(struct operation){ .name = name, .direction = direction, .bytes = bytes });
}

static uint64_t volume(const size_t *region)
{
	return region[0] * region[1] * region[2];
}

static uint64_t image_bytes(cl_mem image, const size_t *region)
{
	size_t element_size = 0;

	opencl_next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof(element_size),
				   &element_size, NULL);
	return element_size * volume(region);
}

static uint64_t objects_bytes(cl_uint count, const cl_mem *objects)
{
	uint64_t total = 0;

	for (cl_uint i = 0; i < count; i++) {
		size_t size = 0;

		opencl_next.clGetMemObjectInfo(objects[i], CL_MEM_SIZE, sizeof(size), &size, NULL);
		total += size;
	}
	return total;
}

/* Unmapping names no size. Mappings at one address are taken to end in reverse order. */
struct mapping {
	uint64_t key;
	uint64_t bytes;
};

/* A program need not unmap, so what is remembered has a limit. */
#define MAPPINGS_MAX 65536
#define MAPPING_DEPTH_MAX 64

static struct index mappings;

static uint64_t mapping_key(cl_mem object, const void *address, unsigned depth)
{
	return hash_word(hash_word(hash_word(0, (uintptr_t)object), (uintptr_t)address), depth);
}

static unsigned mapping_depth(cl_mem object, const void *address)
{
	unsigned depth = 0;

	while (index_find(&mappings, mapping_key(object, address, depth)))
		depth++;
	return depth;
}

/* object is NULL for shared virtual memory. Returns bytes. */
static uint64_t note_mapping(cl_mem object, const void *address, uint64_t bytes)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN(bytes);
	if (mappings.count >= MAPPINGS_MAX)
		index_clear(&mappings);

	unsigned depth = mapping_depth(object, address);
	uint64_t key = mapping_key(object, address, depth - (depth == MAPPING_DEPTH_MAX));
	struct mapping *mapping = index_find(&mappings, key);

	if (mapping || (mapping = index_add(&mappings, key, sizeof(*mapping))))
		mapping->bytes = bytes;
	return bytes;
}

static uint64_t take_mapped_bytes(cl_mem object, const void *address)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN(0);

	unsigned depth = mapping_depth(object, address);

	if (!depth)
		return 0;

	struct mapping *mapping = index_find(&mappings, mapping_key(object, address, depth - 1));
	uint64_t bytes = mapping->bytes;

	index_remove(&mappings, mapping);
	return bytes;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking, size_t offset,
			  size_t size, void *host, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueReadBuffer, AGENT_DEVICE_TO_HOST, is_blocking, size, buffer, is_blocking,
		 offset, size, host);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
			   size_t offset, size_t size, const void *host, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueWriteBuffer, AGENT_HOST_TO_DEVICE, is_blocking, size, buffer, is_blocking,
		 offset, size, host);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
			  size_t to_offset, size_t size, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueCopyBuffer, AGENT_DEVICE_TO_DEVICE, CL_FALSE, size, from, to, from_offset,
		 to_offset, size);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
			  size_t pattern_size, size_t offset, size_t size, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueFillBuffer, AGENT_FILL, CL_FALSE, size, buffer, pattern, pattern_size,
		 offset, size);
}

static cl_int read_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
			     const size_t *origin, const size_t *host_origin, const size_t *region,
			     size_t row, size_t slice, size_t host_row, size_t host_slice,
			     void *host, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueReadBufferRect, AGENT_DEVICE_TO_HOST, is_blocking, volume(region), buffer,
		 is_blocking, origin, host_origin, region, row, slice, host_row, host_slice, host);
}

static cl_int write_rectangle(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
			      const size_t *origin, const size_t *host_origin, const size_t *region,
			      size_t row, size_t slice, size_t host_row, size_t host_slice,
			      const void *host, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueWriteBufferRect, AGENT_HOST_TO_DEVICE, is_blocking, volume(region),
		 buffer, is_blocking, origin, host_origin, region, row, slice, host_row, host_slice,
		 host);
}

static cl_int copy_rectangle(cl_command_queue queue, cl_mem from, cl_mem to,
			     const size_t *from_origin, const size_t *to_origin,
			     const size_t *region, size_t from_row, size_t from_slice,
			     size_t to_row, size_t to_slice, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueCopyBufferRect, AGENT_DEVICE_TO_DEVICE, CL_FALSE, volume(region), from,
		 to, from_origin, to_origin, region, from_row, from_slice, to_row, to_slice);
}

static cl_int read_image(cl_command_queue queue, cl_mem image, cl_bool is_blocking,
			 const size_t *origin, const size_t *region, size_t row, size_t slice,
			 void *host, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueReadImage, AGENT_DEVICE_TO_HOST, is_blocking, image_bytes(image, region),
		 image, is_blocking, origin, region, row, slice, host);
}

static cl_int write_image(cl_command_queue queue, cl_mem image, cl_bool is_blocking,
			  const size_t *origin, const size_t *region, size_t row, size_t slice,
			  const void *host, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueWriteImage, AGENT_HOST_TO_DEVICE, is_blocking, image_bytes(image, region),
		 image, is_blocking, origin, region, row, slice, host);
}

static cl_int copy_image(cl_command_queue queue, cl_mem from, cl_mem to, const size_t *from_origin,
			 const size_t *to_origin, const size_t *region, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueCopyImage, AGENT_DEVICE_TO_DEVICE, CL_FALSE, image_bytes(from, region),
		 from, to, from_origin, to_origin, region);
}

static cl_int copy_image_to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer,
				   const size_t *origin, const size_t *region, size_t offset,
				   EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueCopyImageToBuffer, AGENT_DEVICE_TO_DEVICE, CL_FALSE,
		 image_bytes(image, region), image, buffer, origin, region, offset);
}

static cl_int copy_buffer_to_image(cl_command_queue queue, cl_mem buffer, cl_mem image,
				   size_t offset, const size_t *origin, const size_t *region,
				   EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueCopyBufferToImage, AGENT_DEVICE_TO_DEVICE, CL_FALSE,
		 image_bytes(image, region), buffer, image, offset, origin, region);
}

static cl_int fill_image(cl_command_queue queue, cl_mem image, const void *color,
			 const size_t *origin, const size_t *region, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueFillImage, AGENT_FILL, CL_FALSE, image_bytes(image, region), image, color,
		 origin, region);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
			cl_map_flags flags, size_t offset, size_t size, EVENT_PARAMETERS,
			cl_int *status_out)
{
	OPENCL_COMMAND(command, queue, is_blocking, event);
	cl_int own_status, *status = status_out ? status_out : &own_status;
	void *address = opencl_next.clEnqueueMapBuffer(queue, buffer, is_blocking, flags, offset,
						       size, EVENT_ARGUMENTS, status);

	end_transfer(&command, *status, "clEnqueueMapBuffer", AGENT_MAP,
		     *status ? 0 : note_mapping(buffer, address, size));
	return address;
}

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool is_blocking,
		       cl_map_flags flags, const size_t *origin, const size_t *region, size_t *row,
		       size_t *slice, EVENT_PARAMETERS, cl_int *status_out)
{
	OPENCL_COMMAND(command, queue, is_blocking, event);
	cl_int own_status, *status = status_out ? status_out : &own_status;
	void *address = opencl_next.clEnqueueMapImage(queue, image, is_blocking, flags, origin,
						      region, row, slice, EVENT_ARGUMENTS, status);

	end_transfer(&command, *status, "clEnqueueMapImage", AGENT_MAP,
		     *status ? 0 : note_mapping(image, address, image_bytes(image, region)));
	return address;
}

static cl_int unmap(cl_command_queue queue, cl_mem object, void *address, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueUnmapMemObject, AGENT_UNMAP, CL_FALSE, take_mapped_bytes(object, address),
		 object, address);
}

static cl_int migrate(cl_command_queue queue, cl_uint count, const cl_mem *objects,
		      cl_mem_migration_flags flags, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueMigrateMemObjects, AGENT_MIGRATE, CL_FALSE, objects_bytes(count, objects),
		 count, objects, flags);
}

static cl_int copy_shared(cl_command_queue queue, cl_bool is_blocking, void *to, const void *from,
			  size_t size, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueSVMMemcpy, AGENT_SHARED_COPY, is_blocking, size, is_blocking, to, from,
		 size);
}

static cl_int fill_shared(cl_command_queue queue, void *address, const void *pattern,
			  size_t pattern_size, size_t size, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueSVMMemFill, AGENT_FILL, CL_FALSE, size, address, pattern, pattern_size,
		 size);
}

static cl_int map_shared(cl_command_queue queue, cl_bool is_blocking, cl_map_flags flags,
			 void *address, size_t size, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueSVMMap, AGENT_MAP, is_blocking, note_mapping(NULL, address, size),
		 is_blocking, flags, address, size);
}

static cl_int unmap_shared(cl_command_queue queue, void *address, EVENT_PARAMETERS)
{
	TRANSFER(clEnqueueSVMUnmap, AGENT_UNMAP, CL_FALSE, take_mapped_bytes(NULL, address),
		 address);
}

void opencl_hook_transfers(cl_icd_dispatch *hooks)
{
	hooks->clEnqueueReadBuffer = read_buffer;
	hooks->clEnqueueWriteBuffer = write_buffer;
	hooks->clEnqueueCopyBuffer = copy_buffer;
	hooks->clEnqueueFillBuffer = fill_buffer;
	hooks->clEnqueueReadBufferRect = read_rectangle;
	hooks->clEnqueueWriteBufferRect = write_rectangle;
	hooks->clEnqueueCopyBufferRect = copy_rectangle;
	hooks->clEnqueueReadImage = read_image;
	hooks->clEnqueueWriteImage = write_image;
	hooks->clEnqueueCopyImage = copy_image;
	hooks->clEnqueueCopyImageToBuffer = copy_image_to_buffer;
	hooks->clEnqueueCopyBufferToImage = copy_buffer_to_image;
	hooks->clEnqueueFillImage = fill_image;
	hooks->clEnqueueMapBuffer = map_buffer;
	hooks->clEnqueueMapImage = map_image;
	hooks->clEnqueueUnmapMemObject = unmap;
	hooks->clEnqueueMigrateMemObjects = migrate;
	hooks->clEnqueueSVMMemcpy = copy_shared;
	hooks->clEnqueueSVMMemFill = fill_shared;
	hooks->clEnqueueSVMMap = map_shared;
	hooks->clEnqueueSVMUnmap = unmap_shared;
}
