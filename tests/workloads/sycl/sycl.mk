workloads: $(WORKLOADS)/sycl-on-opencl

$(WORKLOADS)/sycl-on-opencl: tests/workloads/sycl/on_opencl.c tests/workloads/opencl/session.h | $(WORKLOADS)
	$(WORKLOAD_CC) -o $@ $< -lOpenCL

$(WORKLOADS)/sycl-on-hip.hsaco: tests/workloads/sycl/on_hip.cl | $(WORKLOADS)
	$(CLANG) -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -o $@ $<

# Its linker comes with ROCm.
ifneq ($(wildcard /usr/lib/*/libamdhip64.so.5.2.*),)
workloads: $(WORKLOADS)/sycl-on-hip.hsaco
endif
