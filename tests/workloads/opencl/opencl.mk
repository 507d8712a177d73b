# OpenCL programs whose launches are known. They run on PoCL.

OPENCL_WORKLOADS := $(addprefix $(WORKLOADS)/opencl-, \
	buffers forking launches lifecycle queries shapes transfers unloading waits layer.so \
	breakpoints driver.so steps steps.so) $(WORKLOADS)/libOpenCL-forwarder.so

workloads: $(OPENCL_WORKLOADS)

$(WORKLOADS)/opencl-%: tests/workloads/opencl/%.c tests/workloads/opencl/session.h | $(WORKLOADS)
	$(WORKLOAD_CC) -Iinclude -o $@ $< -Wl,--as-needed -lOpenCL -ldl

$(WORKLOADS)/opencl-%.so: tests/workloads/opencl/%.c | $(WORKLOADS)
	$(WORKLOAD_CC) -shared -fPIC -o $@ $<

$(WORKLOADS)/libOpenCL-%.so: tests/workloads/opencl/%.c | $(WORKLOADS)
	$(WORKLOAD_CC) -shared -fPIC -o $@ $< -ldl

$(WORKLOADS)/opencl-exceptions.o: tests/workloads/opencl/exceptions.cpp | $(WORKLOADS)
	g++ $(WORKLOAD_FLAGS) -fPIC -c -o $@ $<

$(WORKLOADS)/opencl-steps $(WORKLOADS)/opencl-steps.so: tests/workloads/opencl/steps.c \
		$(WORKLOADS)/opencl-exceptions.o tests/workloads/opencl/session.h
	$(WORKLOAD_CC) $(if $(filter %.so,$@),-shared -fPIC -fno-plt) -o $@ $(filter-out %.h,$^) \
		-lOpenCL -lstdc++ -ldl

$(WORKLOADS)/opencl-lifecycle: include/agent_channel.h
$(WORKLOADS)/opencl-forking: WORKLOAD_CC += -rdynamic
