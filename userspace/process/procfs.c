#include "process/procfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "collect/binaries.h"
#include "process/description.h"

bool procfs_parse_mapping(char *line, struct mapping_event *event)
{
	unsigned int major, minor;
	char access[5];
	int path_start = 0;

	*event = (struct mapping_event){ 0 };
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &event->start, &event->end, access, &event->file_offset, &major, &minor,
		   &event->file.inode, &path_start) != 7 ||
	    !path_start || !strchr(access, 'x'))
		return false;
	line[path_start + strcspn(line + path_start, "\n")] = '\0';
	event->path = line + path_start;
	event->file.device = makedev(major, minor);
	return true;
}

/* /proc gives no generation, so the same file would pass for another than the events named. */
static bool is_known(const struct process *process, const struct mapping_event *event)
{
	const struct mapping *known = address_space_find(process->space, event->start);

	return known && known->end >= event->end && known->binary->id.inode == event->file.inode &&
	       mapping_file_offset(known, event->start) == event->file_offset;
}

void procfs_add_mapping(struct processes *processes, struct process *process,
			const struct mapping_event *event)
{
	if (!is_known(process, event))
		process_map(processes, process, event);
}

void procfs_read_mappings(struct processes *processes, struct process *process)
{
	pid_t pid = description_memory_id(process->pid);
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
	g_autofree char *line = NULL;
	FILE *maps = fopen(path, "re");
	struct mapping_event event;
	size_t size = 0;

	if (!maps)
		return;
	while (getline(&line, &size, maps) > 0) {
		if (!procfs_parse_mapping(line, &event))
			continue;
		event.pid = pid;
		event.time_ns = now_ns();
		procfs_add_mapping(processes, process, &event);
	}
	fclose(maps);
}

bool procfs_is_ours(void)
{
	g_autofree char *self = g_file_read_link("/proc/self", NULL);

	return self && g_ascii_strtoll(self, NULL, 10) == getpid();
}
