# Programs whose idle gaps and named ranges are known. NVTX's is tests/workloads/cuda/ranges.cu.

ANSWERS := $(WORKLOADS)/answers
ROCTX_USER_CC = $(WORKLOAD_CC) -D__HIP_PLATFORM_AMD__ -o $@ $< -L$(@D) -l:libroctx64.so.4 \
	-lamdhip64 -ldl -Wl,--enable-new-dtags,-rpath,'$$ORIGIN'
ROCTX_USER_PARTS := $(addprefix tests/workloads/answers/,roctx_user.c roctx_library.h) \
	$(ANSWERS)/libroctx64.so.4

workloads: $(ANSWERS)/pacing
ifneq ($(wildcard /usr/lib/*/libamdhip64.so),)
workloads: $(addprefix $(ANSWERS)/,roctx-user roctx-user.so)
else
lint-tidy/tests/workloads/answers/roctx_user.c:
	@echo "$@ is skipped: it needs the ROCm headers that 'tools/setup check' installs on Debian 12"
endif

$(ANSWERS):
	mkdir -p $@

$(ANSWERS)/pacing: tests/workloads/answers/pacing.c tests/workloads/opencl/session.h | $(ANSWERS)
	$(WORKLOAD_CC) -o $@ $< -lOpenCL

$(ANSWERS)/libroctx64.so.4: $(addprefix tests/workloads/answers/,roctx_library.c roctx_library.h) \
		| $(ANSWERS)
	$(WORKLOAD_CC) -shared -fPIC -Wl,-soname,$(@F) -o $@ $<

# The program binds its imports at their first call, and the library's are read-only.
$(ANSWERS)/roctx-user: $(ROCTX_USER_PARTS)
	$(ROCTX_USER_CC) -Wl,-z,lazy

$(ANSWERS)/roctx-user.so: $(ROCTX_USER_PARTS)
	$(ROCTX_USER_CC) -shared -fPIC -fno-plt -Wl,-z,now,-z,relro

lint-tidy/tests/workloads/answers/roctx_user.c: TIDY_FLAGS += -D__HIP_PLATFORM_AMD__
