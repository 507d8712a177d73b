#include "collect/uprobe_links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

/* The part of union bpf_attr that BPF_LINK_CREATE reads for such a link, since Linux 6.6. */
struct link_attributes {
	uint32_t program_fd, target_fd, attach_type, flags;
	uint64_t path, offsets, counter_offsets, cookies;
	uint32_t count, probe_flags, pid, unused;
};

int uprobe_link_open(int program_fd, const struct uprobe_set *set, pid_t pid)
{
	struct link_attributes attributes = { .program_fd = program_fd,
					      .attach_type = UPROBE_LINK_ATTACH_TYPE,
					      .path = (uintptr_t)set->path,
					      .offsets = (uintptr_t)set->offsets,
					      .cookies = (uintptr_t)set->cookies,
					      .count = set->count,
					      .pid = pid };
	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

	return fd < 0 ? -errno : fd;
}

/*
 * Only a kernel that knows these links looks at the path, and finds a directory. The first that did
 * saw one thread of a process; the change that mended this also began to refuse a negative pid.
 */
bool uprobe_links_work(void)
{
	const struct bpf_insn do_nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					       { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBE_LINK_ATTACH_TYPE);
	cleanup(close_fd) int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", do_nothing,
						      G_N_ELEMENTS(do_nothing), &options);
	uint64_t zero = 0;
	const struct uprobe_set directory = { 0, "/", 1, &zero, &zero };

	return program >= 0 && uprobe_link_open(program, &directory, getpid()) == -EBADF &&
	       uprobe_link_open(program, &directory, -1) == -EINVAL;
}
