# Programs for the stand-in GPUs of tests/modules/drivers.

workloads: $(WORKLOADS)/gpu_jobs $(WORKLOADS)/gpu_buffers $(WORKLOADS)/field_offsets

$(WORKLOADS)/gpu_jobs: tests/workloads/drivers/gpu_jobs.c tests/modules/drivers/stand_in_calls.h | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $<

$(WORKLOADS)/field_offsets: tests/workloads/drivers/field_offsets.c | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $< -lbpf

$(WORKLOADS)/gpu_buffers: tests/workloads/drivers/gpu_buffers.c tests/modules/buffers/buffer_calls.h | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $<
