# A queue that a test fills and empties step by step, behind a stand-in for AMD's HSA runtime.

DOORBELL := tests/workloads/doorbell

workloads: $(WORKLOADS)/doorbell/steps $(WORKLOADS)/doorbell/watch

$(WORKLOADS)/doorbell/libhsa-runtime64.so: $(DOORBELL)/runtime.c $(DOORBELL)/runtime.h
	@mkdir -p $(@D)
	$(WORKLOAD_CC) -shared -fPIC -o $@ $<

$(WORKLOADS)/doorbell/steps: $(DOORBELL)/steps.c $(WORKLOADS)/doorbell/libhsa-runtime64.so
	$(WORKLOAD_CC) -fno-optimize-sibling-calls -fPIC -o $@ $< -L$(@D) -lhsa-runtime64 \
		-Wl,-rpath,'$$ORIGIN'

$(WORKLOADS)/doorbell/watch: $(DOORBELL)/watch.c include/module_interface.h
	@mkdir -p $(@D)
	$(WORKLOAD_CC) -o $@ $<
