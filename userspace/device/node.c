#include "device/node.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define CPUS "/sys/devices/system/cpu"

/* Stops at the first CPU: to describe one, an older kernel interrupts it. */
static void read_model(char *model, size_t room)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	g_autofree char *line = NULL;
	size_t size = 0;

	if (!file)
		return;
	while (!*model && getline(&line, &size, file) > 1) {
		char *colon = strchr(line, ':');

		if (colon && g_str_has_prefix(line, "model name"))
			g_strlcpy(model, g_strstrip(colon + 1), room);
	}
	fclose(file);
}

/* Each core has one list of hardware threads, and a CPU that is offline has none. */
static int64_t count_cores(void)
{
	g_auto(GStrv) cpus = attribute_names("cpu", CPUS);
	g_autoptr(GHashTable) cores = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (char **cpu = cpus; *cpu; cpu++) {
		char *threads = attribute_text(CPUS "/%s/topology/thread_siblings_list", *cpu);

		if (threads)
			g_hash_table_add(cores, threads);
	}
	return g_hash_table_size(cores) ? (int64_t)g_hash_table_size(cores) : NOT_MEASURED;
}

struct node_hardware node_hardware_read(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	struct sysinfo system;
	struct node_hardware node = {
		.cores = count_cores(),
		.cpus = cpus > 0 ? cpus : NOT_MEASURED,
		.memory_bytes = sysinfo(&system) ? NOT_MEASURED
						 : (int64_t)system.totalram * system.mem_unit,
	};

	read_model(node.cpu, sizeof(node.cpu));
	return node;
}
