# CUDA programs from NVIDIA's compiler, and stand-ins for its libraries on its headers. Without
# those nothing here is built, and the tests are skipped.

NVCC := $(firstword $(wildcard $(BUILD)/cuda/bin/nvcc /usr/local/cuda/bin/nvcc))
CUDA_ROOT := $(abspath $(dir $(NVCC))../targets/x86_64-linux)
# The stand-ins are written for CUDA 13's records.
NVCC := $(if $(wildcard $(CUDA_ROOT)/lib/libcudart.so.13),$(NVCC))
CUDA_HEADERS := $(if $(NVCC),$(wildcard $(CUDA_ROOT)/include/cupti.h))
NVML_HEADER := $(firstword $(wildcard $(addsuffix /targets/x86_64-linux/include/nvml.h, \
	/usr/local/cuda $(BUILD)/nvml)))

CUDA := $(WORKLOADS)/cuda
CUDA_INCLUDES := -isystem $(CUDA_ROOT)/include -I$(CUDA) \
	$(if $(NVML_HEADER),-DWITH_NVML -idirafter $(dir $(NVML_HEADER)))
CUDA_STAND_IN = $(WORKLOAD_CC) -Wno-unused-parameter $(CUDA_INCLUDES) -shared -fPIC \
	-Wl,-soname,$(@F),-rpath,'$$ORIGIN' -o $@ $(filter %.c %.so.1,$^)
CUDA_LINK = g++ -pthread -o $@ $^ -Wl,-rpath,'$$ORIGIN'

ifneq ($(CUDA_HEADERS),)
workloads: $(addprefix $(CUDA)/,libcupti.so.13 client.so steps steps.so steps-static declarations \
	ranges)
check-full: cuda-variants
bench: $(CUDA)/libcupti.so.13 $(CUDA)/steps $(CUDA)/ranges
endif
ifneq ($(NVML_HEADER),)
workloads: $(CUDA)/libnvidia-ml.so.1
endif

# Only the full tests run these. Up to CUDA 12, nvcc's stubs launch by their own address.
NVCC_12 := $(wildcard $(BUILD)/cuda-12/bin/nvcc)
.PHONY: cuda-variants
cuda-variants: $(addprefix $(CUDA)/,steps-unoptimised steps-inlined steps-shared steps-stripped ptxas \
	$(if $(NVCC_12),steps-12))

$(CUDA):
	mkdir -p $@

$(CUDA)/libcuda.so.1: $(addprefix tests/workloads/cuda/,driver.c stand_in.h) | $(CUDA)
	$(CUDA_STAND_IN) -ldl

$(CUDA)/cupti_call_names.inc: | $(CUDA)
	sed -n 's/^ *\(CUPTI_DRIVER_TRACE_CBID_\(cu[A-Za-z0-9_]*\)\) *=.*/[\1] = "\2",/p' \
		$(CUDA_ROOT)/include/cupti_driver_cbid.h > $@

$(CUDA)/libcupti.so.13: $(addprefix tests/workloads/cuda/,cupti.c stand_in.h) \
		$(CUDA)/cupti_call_names.inc $(CUDA)/libcuda.so.1
	$(CUDA_STAND_IN)

$(CUDA)/client.so: tests/workloads/cuda/client.c $(CUDA)/libcupti.so.13
	$(CUDA_STAND_IN) $(CUDA)/libcupti.so.13

$(CUDA)/libcudart-stand-in.so: tests/workloads/cuda/runtime.c $(CUDA)/libcuda.so.1
	$(CUDA_STAND_IN) -ldl

# gpu-drivers.so, which is preloaded wherever this is used, reads the plants for it.
$(CUDA)/libnvidia-ml.so.1: tests/workloads/cuda/nvml.c tests/workloads/devices/plants.h | $(CUDA)
	$(CUDA_STAND_IN)

$(CUDA)/declarations: tests/workloads/cuda/declarations.c userspace/agent/cuda_occupancy.c \
		$(addprefix userspace/,agent/cuda_tool.h agent/cupti.h device/nvml.h) | $(CUDA)
	$(WORKLOAD_CC) $(CUDA_INCLUDES) -Iinclude -Iuserspace -o $@ $(filter %.c,$^)

# nvcc's own output for the host, with the device's code in it.
$(CUDA)/%.ii: tests/workloads/cuda/%.cu | $(CUDA)
	$(NVCC) -cuda -gencode arch=compute_75,code=compute_75 -o $@ $<

$(CUDA)/%.o: $(CUDA)/%.ii
	g++ $(WORKLOAD_FLAGS) -w -fPIC -c -o $@ $<

$(CUDA)/%-unoptimised.o: $(CUDA)/%.ii
	g++ -w -c -o $@ $<

$(CUDA)/%-inlined.o: $(CUDA)/%.ii
	g++ -O3 -finline-limit=100000 --param large-stack-frame=100000 -w -c -o $@ $<

# NAME runs on the stand-ins. NAME-static and NAME-shared have the real runtime, which finds no GPU.
$(CUDA)/%: $(CUDA)/%.o $(CUDA)/libcudart-stand-in.so $(CUDA)/libcuda.so.1
	$(CUDA_LINK)

$(CUDA)/%.so: $(CUDA)/%.o $(CUDA)/libcudart-stand-in.so $(CUDA)/libcuda.so.1
	$(CUDA_LINK) -shared

$(CUDA)/%-static: $(CUDA)/%.o $(CUDA)/libcuda.so.1
	$(CUDA_LINK) $(CUDA_ROOT)/lib/libcudart_static.a -ldl -lrt

$(CUDA)/%-shared: $(CUDA)/%.o $(CUDA)/libcuda.so.1
	$(CUDA_LINK) $(CUDA_ROOT)/lib/libcudart.so.13 -Wl,-rpath,$(CUDA_ROOT)/lib

# As a vendor ships a program or a library: nothing in it can be probed.
$(CUDA)/steps-stripped: $(CUDA)/steps.o tests/workloads/cuda/runtime.c $(CUDA)/libcuda.so.1
	$(WORKLOAD_CC) -Wno-unused-parameter $(CUDA_INCLUDES) -s -o $@ $^ -Wl,-rpath,'$$ORIGIN' \
		-lstdc++ -ldl

$(CUDA)/steps-12: tests/workloads/cuda/steps.cu $(CUDA)/libcuda.so.1
	$(NVCC_12) -allow-unsupported-compiler -O2 -Xcompiler -fno-optimize-sibling-calls -o $@ $< \
		-Xlinker $(CUDA)/libcuda.so.1,-rpath,$(abspath $(CUDA))

$(CUDA)/ptxas: | $(CUDA)
	ln -sf $(abspath $(dir $(NVCC)))/ptxas $@

CUDA_TIDY := $(addprefix lint-tidy/,$(wildcard tests/workloads/cuda/*.c))
$(CUDA_TIDY): TIDY_FLAGS += $(CUDA_INCLUDES)
# NVIDIA decides which parameters its functions have.
$(CUDA_TIDY): TIDY_OPTIONS = --checks=-misc-unused-parameters --extra-arg=-Wno-unused-parameter
ifeq ($(and $(CUDA_HEADERS),$(NVML_HEADER)),)
$(CUDA_TIDY):
	@echo "$@ is skipped: it needs NVIDIA's headers, which 'tools/setup check' fetches"
else
$(CUDA_TIDY): $(CUDA)/cupti_call_names.inc
endif
