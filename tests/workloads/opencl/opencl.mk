# OpenCL programs whose launches are known. They run on PoCL.

OPENCL_WORKLOADS := $(addprefix $(WORKLOADS)/opencl-, \
	forking launches lifecycle queries shapes transfers unloading layer.so)

workloads: $(OPENCL_WORKLOADS)

$(WORKLOADS)/opencl-%: tests/workloads/opencl/%.c tests/workloads/opencl/session.h | $(WORKLOADS)
	$(WORKLOAD_CC) -Iinclude -o $@ $< -Wl,--as-needed -lOpenCL -ldl

$(WORKLOADS)/opencl-layer.so: tests/workloads/opencl/layer.c | $(WORKLOADS)
	$(WORKLOAD_CC) -shared -fPIC -o $@ $<

$(WORKLOADS)/opencl-lifecycle: include/agent_channel.h
$(WORKLOADS)/opencl-forking: WORKLOAD_CC += -rdynamic
