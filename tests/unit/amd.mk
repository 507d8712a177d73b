# The HSA tool's unit tests: code objects with the compiler's own report, and a made-up runtime.

AMD_TEST_TARGETS := gfx906 gfx908 gfx90a gfx1010 gfx1030

$(BUILD)/tests/unit/amd/%.s: tests/unit/amd_kernels.cl
	@mkdir -p $(@D)
	$(CLANG) -target amdgcn-amd-amdhsa -mcpu=$* -nogpulib -O2 -S -o $@ $<

$(BUILD)/tests/unit/amd/%.hsaco: $(BUILD)/tests/unit/amd/%.s
	$(CLANG) -target amdgcn-amd-amdhsa -mcpu=$* -o $@ $<

$(BUILD)/tests/unit/amd_kernel_test: | $(foreach kind,s hsaco,$(AMD_TEST_TARGETS:%=$(BUILD)/tests/unit/amd/%.$(kind)))

$(BUILD)/tests/unit/hsa_table_test: $(BUILD)/sanitized/userspace/agent/hsa_table.o
$(BUILD)/tests/unit/hsa_table_test: override LDFLAGS += -rdynamic
