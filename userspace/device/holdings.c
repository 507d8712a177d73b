#include "device/holdings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "device/nvidia.h"
#include "device/nvml_processes.h"

#define SEARCH_STEP 4096
#define DESCRIPTORS_MAX 1024
#define DRM_NODE_MAJOR 226
#define INITIAL_PID_NAMESPACE 0xeffffffc

struct descriptor {
	int fd;
	bool is_old;
};

struct holdings_reader {
	const GArray *gpus;
	GHashTable *gpu_of_node; /* by device number */
	struct kfd *kfd;
	struct nvml_processes *nvml;
	bool shares_pids_with_drivers;
};

void holder_release(struct holder *holder)
{
	g_clear_pointer(&holder->descriptors, g_array_unref);
}

bool holder_has_descriptors(const struct holder *holder)
{
	return holder->descriptors && holder->descriptors->len;
}

/* The name comes first: stat() of a file on a stalled file system would hang. */
static bool classify(int directory, const char *link, struct holding *holding, dev_t *node)
{
	char target[64] = "";
	struct stat file;

	if (readlinkat(directory, link, target, sizeof(target) - 1) < 0)
		return false;

	bool is_kfd = !strcmp(target, "/dev/kfd");

	if ((!is_kfd && !g_str_has_prefix(target, "/dev/dri/") &&
	     !g_str_has_prefix(target, "/dev/nvidia")) ||
	    fstatat(directory, link, &file, 0) || !S_ISCHR(file.st_mode))
		return false;
	*node = file.st_rdev;
	*holding = (struct holding){ .kind = HOLDS_KFD, .gpu = NO_GPU };
	if (major(*node) == DRM_NODE_MAJOR)
		holding->kind = HOLDS_DRM;
	else if (major(*node) == NVIDIA_MAJOR && minor(*node) <= NVIDIA_GPU_MINOR_MAX)
		holding->kind = HOLDS_NVIDIA;
	return is_kfd || holding->kind != HOLDS_KFD;
}

static bool add_descriptor(struct holder *holder, int fd)
{
	if (!holder->descriptors)
		holder->descriptors = g_array_new(false, false, sizeof(struct descriptor));
	for (size_t i = 0; i < holder->descriptors->len; i++)
		if (g_array_index(holder->descriptors, struct descriptor, i).fd == fd)
			return false;
	if (holder->descriptors->len == DESCRIPTORS_MAX)
		return false;
	g_array_append_vals(holder->descriptors, &(struct descriptor){ fd, holder->is_old }, 1);
	return true;
}

int holder_search(struct holder *holder)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd", holder->pid);
	DIR *directory = opendir(path);
	const struct dirent *entry = NULL;
	struct holding holding;
	int found = 0;
	dev_t node;

	if (!directory)
		return -errno;
	if (holder->position)
		seekdir(directory, holder->position);
	for (int left = SEARCH_STEP; left && found >= 0 && (entry = readdir(directory)); left--) {
		errno = 0;
		if (classify(dirfd(directory), entry->d_name, &holding, &node))
			found += add_descriptor(holder, atoi(entry->d_name));
		else if (errno == EACCES && !found)
			found = -EACCES;
	}
	holder->position = entry && found >= 0 ? telldir(directory) : 0;
	if (!entry) {
		holder->is_old = false;
		holder->was_searched = true;
	}
	closedir(directory);
	return found;
}

struct holdings_reader *holdings_reader_new(const GArray *gpus)
{
	struct holdings_reader *reader = g_new(struct holdings_reader, 1);
	struct stat pids;

	*reader = (struct holdings_reader){ gpus, g_hash_table_new(NULL, NULL),
					    kfd_new(KFD_SYSFS, gpus), nvml_processes_new(gpus),
					    !stat("/proc/self/ns/pid", &pids) &&
						    pids.st_ino == INITIAL_PID_NAMESPACE };
	return reader;
}

void holdings_reader_free(struct holdings_reader *reader)
{
	if (!reader)
		return;
	g_hash_table_unref(reader->gpu_of_node);
	kfd_free(reader->kfd);
	nvml_processes_free(reader->nvml);
	g_free(reader);
}

void holdings_begin_pass(struct holdings_reader *reader)
{
	nvml_processes_begin_pass(reader->nvml);
}

static int gpu_of_node(struct holdings_reader *reader, dev_t node)
{
	void *known = g_hash_table_lookup(reader->gpu_of_node, GSIZE_TO_POINTER(node));
	g_autofree char *address = NULL;

	if (known)
		return GPOINTER_TO_INT(known) - 1;
	if (major(node) == NVIDIA_MAJOR)
		return nvidia_find_gpu(reader->gpus, minor(node));
	address = attribute_link_name("/sys/dev/char/%u:%u/device", major(node), minor(node));
	return gpus_find(reader->gpus, address);
}

/* xe wakes its GPU for this. The node of an AMD partition names its GPU nowhere else. */
static void read_client(const struct holdings_reader *reader, pid_t pid, int fd,
			struct holding *holding)
{
	holding->is_asleep = holding->gpu != NO_GPU &&
			     gpu_is_asleep(&g_array_index(reader->gpus, struct gpu, holding->gpu));
	if (holding->is_asleep)
		return;

	g_autofree char *text = attribute_text("/proc/%d/fdinfo/%d", pid, fd);

	holding->time_ns = now_ns();
	holding->has_client = text && fdinfo_parse(text, &holding->client);
	if (holding->has_client && *holding->client.address)
		holding->gpu = gpus_find(reader->gpus, holding->client.address);
}

static void ask_nvml(const struct holdings_reader *reader, pid_t pid, struct holding *holding)
{
	if (holding->gpu == NO_GPU || !reader->shares_pids_with_drivers ||
	    gpu_is_asleep(&g_array_index(reader->gpus, struct gpu, holding->gpu)))
		return;
	holding->has_client =
		nvml_processes_find(reader->nvml, holding->gpu, pid, &holding->client);
}

static bool read_descriptor(struct holdings_reader *reader, pid_t pid,
			    struct descriptor *descriptor, struct holding *holding)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", pid, descriptor->fd);
	dev_t node;

	if (!classify(AT_FDCWD, link, holding, &node))
		return false;
	if (holding->kind == HOLDS_KFD)
		return true;
	holding->gpu = gpu_of_node(reader, node);
	if (holding->gpu != NO_GPU)
		g_hash_table_insert(reader->gpu_of_node, GSIZE_TO_POINTER(node),
				    GINT_TO_POINTER(holding->gpu + 1));
	if (holding->kind == HOLDS_DRM)
		read_client(reader, pid, descriptor->fd, holding);
	else
		ask_nvml(reader, pid, holding);
	holding->is_old = descriptor->is_old;
	descriptor->is_old &= !holding->has_client;
	return true;
}

GArray *holdings_read(struct holdings_reader *reader, struct holder *holder)
{
	GArray *holdings = g_array_new(false, false, sizeof(struct holding));
	struct holding holding;

	while (holder->descriptors && holdings->len < holder->descriptors->len) {
		if (read_descriptor(
			    reader, holder->pid,
			    &g_array_index(holder->descriptors, struct descriptor, holdings->len),
			    &holding))
			g_array_append_val(holdings, holding);
		else
			g_array_remove_index(holder->descriptors, holdings->len);
	}
	return holdings;
}

/* From inside a PID namespace, a process is known to be KFD's by its GPU address space alone. */
bool holdings_read_kfd(struct holdings_reader *reader, struct holder *holder,
		       const GArray *holdings, struct kfd_process *process)
{
	const struct holding *all = (const struct holding *)holdings->data;
	bool holds_kfd = false;

	for (size_t i = 0; i < holdings->len; i++)
		holds_kfd |= all[i].kind == HOLDS_KFD;
	holder->has_lost_kfd = false;
	if (!holds_kfd)
		return false;
	if (reader->shares_pids_with_drivers)
		holder->kfd_pid = holder->pid;
	for (size_t i = 0; i < holdings->len && !holder->kfd_pid; i++)
		if (all[i].has_client)
			holder->kfd_pid = kfd_find_pasid(reader->kfd, all[i].client.pasid);

	bool is_in_kfd = holder->kfd_pid && kfd_read_process(reader->kfd, holder->kfd_pid, process);

	holder->has_lost_kfd = holder->was_in_kfd && !is_in_kfd;
	holder->was_in_kfd |= is_in_kfd;
	return is_in_kfd;
}
