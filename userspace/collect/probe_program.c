#include "collect/probe_program.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "collect/bpf_support.h"
#include "probes.skel.h"

int probe_program_load(struct probe_program *program, const struct sampler *sampler, int wake_fd,
		       struct error *err)
{
	struct probes_bpf *bpf = program->bpf = probes_bpf__open();

	if (!bpf)
		return bpf_explain(err, -errno, "load their BPF program");

	int code;

	uprobes_prepare(bpf->obj);
	if ((code = sampler_share_maps(sampler, bpf->obj)) || (code = probes_bpf__load(bpf)) ||
	    (code = ring_map(&program->handle_ring, bpf_map__fd(bpf->maps.handle_ring),
			     HANDLE_RING_BYTES)) ||
	    (code = wake_on(wake_fd, bpf_map__fd(bpf->maps.handle_ring))))
		return bpf_explain(err, code, "load their BPF program");
	program->uprobes = uprobes_new(bpf->obj);
	return 0;
}

void probe_program_unload(struct probe_program *program)
{
	g_clear_pointer(&program->uprobes, uprobes_free);
	ring_unmap(&program->handle_ring);
	probes_bpf__destroy(program->bpf);
	*program = (struct probe_program){ 0 };
}

static int losses_fd(const struct probe_program *program)
{
	return bpf_map__fd(program->bpf->maps.probe_losses);
}

int probe_program_admit(const struct probe_program *program, pid_t pid)
{
	return bpf_map_update_elem(losses_fd(program), &pid, &(struct probe_losses){ 0 }, BPF_ANY);
}

void probe_program_dismiss(const struct probe_program *program, pid_t pid)
{
	bpf_map_delete_elem(losses_fd(program), &pid);
}

uint64_t probe_program_lost_launches(const struct probe_program *program, pid_t pid)
{
	struct probe_losses losses = { 0 };

	bpf_map_lookup_elem(losses_fd(program), &pid, &losses);
	return losses.launches;
}
