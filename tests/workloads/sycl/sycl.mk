workloads: $(WORKLOADS)/sycl-on-opencl

$(WORKLOADS)/sycl-on-opencl: tests/workloads/sycl/on_opencl.c tests/workloads/opencl/session.h | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $< -lOpenCL
