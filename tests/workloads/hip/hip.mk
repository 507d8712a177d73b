# HIP programs whose launches are known, and the software GPU that they run on. They are built into
# rocm-VERSION/ for each version of AMD's runtimes that tools/setup has installed.

HIP_FOLDER := tests/workloads/hip
SOFT_KFD := $(filter-out %/static_thunk.c,$(wildcard $(HIP_FOLDER)/soft_kfd/*))
ROCM_HOME := $(abspath $(BUILD)/rocm)
ROCM_VERSIONS := $(if $(wildcard /usr/lib/*/libamdhip64.so.5.2.*),$(if $(wildcard /usr/include/hsakmt.h),5.2.3)) \
	$(if $(wildcard $(ROCM_HOME)/complete),6.3.3)
HIP_WORKLOADS := soft-kfd.so hip-module.hsaco hip-steps hip-steps.so hip-ranks hsa-steps \
	other-tool.so layout.checked

.PHONY: hip-workloads
workloads: hip-workloads
hip-workloads: $(foreach version,$(ROCM_VERSIONS),$(addprefix $(WORKLOADS)/rocm-$(version)/,$(HIP_WORKLOADS)))

# LLVM 14 compiles for a GPU through llc, and its plugin opens Debian's runtime.
OFFLOAD_HOME := /usr/lib/llvm-14
OFFLOAD_PARTS := $(addprefix $(OFFLOAD_HOME)/,bin/clang bin/llc lib/libomptarget.rtl.amdgpu.so)
ifeq ($(filter 5.2.3,$(ROCM_VERSIONS)) $(wildcard $(OFFLOAD_PARTS)),5.2.3 $(OFFLOAD_PARTS))
hip-workloads: $(WORKLOADS)/rocm-5.2.3/openmp-offload
endif

$(WORKLOADS)/rocm-6.3.3/%: ROCM_FLAGS := -DSTATIC_THUNK \
	$(addprefix -isystem $(ROCM_HOME)/include,/ /hsakmt /libdrm)
$(WORKLOADS)/rocm-6.3.3/%: ROCM_LIBS := -L$(ROCM_HOME)/lib -Wl,-rpath,$(ROCM_HOME)/lib
$(WORKLOADS)/rocm-6.3.3/soft-kfd.so: $(HIP_FOLDER)/soft_kfd/static_thunk.c
# Without it, the headers of the tables include each other by the paths of AMD's source tree.
HSA_TABLE_FLAGS = $(ROCM_FLAGS) -DAMD_INTERNAL_BUILD
MPICH_INCLUDES = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I mpich)) -DMPICH_SKIP_MPICXX
HIP_CC = $(CLANG) -x hip --offload-arch=gfx90a -nogpuinc -nogpulib -fhip-new-launch-api \
	-D__HIP_PLATFORM_AMD__ -fPIC -g $(filter-out -fno-ipa-icf,$(WORKLOAD_FLAGS)) $(ROCM_FLAGS)

# The thunk decides which parameters its functions have.
$(WORKLOADS)/rocm-%/soft-kfd.so: $(SOFT_KFD)
	@mkdir -p $(@D)
	$(WORKLOAD_CC) -Wno-unused-parameter $(ROCM_FLAGS) -shared -fPIC -o $@ $(filter %.c,$^)

$(WORKLOADS)/rocm-%/hip-module.hsaco: $(HIP_FOLDER)/module.cl
	@mkdir -p $(@D)
	$(CLANG) -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 -o $@ $<

$(WORKLOADS)/rocm-%/steps.o: $(addprefix $(HIP_FOLDER)/,steps.cpp check.h kernels.h)
	@mkdir -p $(@D)
	$(HIP_CC) -c -o $@ $<

$(WORKLOADS)/rocm-%/ranks.o: $(addprefix $(HIP_FOLDER)/,ranks.cpp check.h kernels.h)
	@mkdir -p $(@D)
	$(HIP_CC) $(MPICH_INCLUDES) -c -o $@ $<

$(WORKLOADS)/rocm-%/hip-steps: $(WORKLOADS)/rocm-%/steps.o
	g++ -pthread -o $@ $< $(ROCM_LIBS) -lamdhip64

$(WORKLOADS)/rocm-%/hip-steps.so: $(WORKLOADS)/rocm-%/steps.o
	g++ -pthread -shared -o $@ $< $(ROCM_LIBS) -lamdhip64

$(WORKLOADS)/rocm-%/hip-ranks: $(WORKLOADS)/rocm-%/ranks.o
	g++ -o $@ $< $(ROCM_LIBS) -lamdhip64 -lmpich

$(WORKLOADS)/rocm-%/hsa-steps: $(HIP_FOLDER)/hsa_steps.c
	@mkdir -p $(@D)
	$(WORKLOAD_CC) $(ROCM_FLAGS) -o $@ $< $(ROCM_LIBS) -lhsa-runtime64

$(WORKLOADS)/rocm-%/other-tool.so: $(HIP_FOLDER)/other_tool.cpp
	@mkdir -p $(@D)
	g++ $(WORKLOAD_FLAGS) $(HSA_TABLE_FLAGS) -shared -fPIC -o $@ $<

$(WORKLOADS)/rocm-%/layout.checked: $(HIP_FOLDER)/layout.cpp userspace/agent/hsa_abi.h
	@mkdir -p $(@D)
	g++ -std=c++17 $(WORKLOAD_FLAGS) $(HSA_TABLE_FLAGS) -Iuserspace -fsyntax-only $<
	@touch $@

$(WORKLOADS)/rocm-%/openmp-offload: $(HIP_FOLDER)/offload.c
	@mkdir -p $(@D)
	$(OFFLOAD_HOME)/bin/clang $(filter-out -fno-ipa-icf,$(WORKLOAD_FLAGS)) -fopenmp \
		-fopenmp-targets=amdgcn-amd-amdhsa -Xopenmp-target=amdgcn-amd-amdhsa -march=gfx90a \
		-o $@ $< -Wl,--disable-new-dtags,-rpath,$(OFFLOAD_HOME)/lib

HIP_TIDY := $(addprefix lint-tidy/,$(wildcard $(HIP_FOLDER)/*.c $(HIP_FOLDER)/soft_kfd/*.c))
$(HIP_TIDY): TIDY_OPTIONS = --extra-arg=-Wno-unused-parameter --extra-arg=-Wno-missing-prototypes \
	--checks=-misc-unused-parameters,-readability-inconsistent-declaration-parameter-name
ifeq ($(filter 5.2.3,$(ROCM_VERSIONS)),)
$(HIP_TIDY):
	@echo "$@ is skipped: it needs the ROCm headers that 'tools/setup check' installs on Debian 12"
endif
