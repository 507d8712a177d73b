/*
 * stalling_fs BACKING MOUNT_POINT SWITCH - show BACKING at MOUNT_POINT, but answer nothing for as
 * long as the file SWITCH exists, like a file server that has gone away.
 */
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fuse.h>
#include <stdio.h>
#include <unistd.h>

static const char *stall_switch;

/* Every operation begins here. The current directory is the backing one. */
static const char *reach(const char *path)
{
	while (access(stall_switch, F_OK) == 0)
		usleep(10000);
	return path && path[1] ? path + 1 : ".";
}

static int answer(long result)
{
	return result < 0 ? -errno : (int)result;
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
	path = reach(path);
	return answer(file ? fstat(file->fh, status) : lstat(path, status));
}

static int make_directory(const char *path, mode_t mode)
{
	return answer(mkdir(reach(path), mode));
}

static int list_directory(const char *path, void *list, fuse_fill_dir_t add, off_t offset,
			  struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
	DIR *directory = opendir(reach(path));

	(void)offset, (void)file, (void)flags;
	if (!directory)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(directory));)
		add(list, entry->d_name, NULL, 0, 0);
	return answer(closedir(directory));
}

static int remove_file(const char *path)
{
	return answer(unlink(reach(path)));
}

static int rename_file(const char *from, const char *to, unsigned int flags)
{
	return flags ? -EINVAL : answer(rename(reach(from), reach(to)));
}

static int create_file(const char *path, mode_t mode, struct fuse_file_info *file)
{
	int fd = open(reach(path), file->flags, mode);

	file->fh = fd;
	return fd < 0 ? -errno : 0;
}

static int open_file(const char *path, struct fuse_file_info *file)
{
	return create_file(path, 0, file);
}

static int read_file(const char *path, char *data, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	reach(path);
	return answer(pread(file->fh, data, size, offset));
}

static int write_file(const char *path, const char *data, size_t size, off_t offset,
		      struct fuse_file_info *file)
{
	reach(path);
	return answer(pwrite(file->fh, data, size, offset));
}

static int truncate_file(const char *path, off_t size, struct fuse_file_info *file)
{
	path = reach(path);
	return answer(file ? ftruncate(file->fh, size) : truncate(path, size));
}

static int close_file(const char *path, struct fuse_file_info *file)
{
	reach(path);
	return answer(close(file->fh));
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.getattr = get_attributes,
		.mkdir = make_directory,
		.readdir = list_directory,
		.unlink = remove_file,
		.rename = rename_file,
		.create = create_file,
		.open = open_file,
		.read = read_file,
		.write = write_file,
		.truncate = truncate_file,
		.release = close_file,
	};
	struct fuse_args options = FUSE_ARGS_INIT(1, argv);
	struct fuse *fuse = fuse_new(&options, &operations, sizeof(operations), NULL);

	if (argc != 4 || !fuse || chdir(argv[1]) || fuse_mount(fuse, argv[2]))
		return 1;
	stall_switch = argv[3];
	return fuse_loop(fuse) != 0;
}
