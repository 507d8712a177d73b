# The linters. tools/lint runs them in parallel; `make lint-tidy/FILE` checks one C file.

SOURCE_FOLDERS := $(wildcard .ci bpf include kmod tests tools userspace)
find_sources = $(sort $(shell find $(SOURCE_FOLDERS) -type f $(1)))

C_FILES = $(filter-out %.mod.c,$(call find_sources,-name '*.[ch]' -o -name '*.cpp'))
SHELL_SCRIPTS = $(shell grep -rIlE '^\#!.*\b(ba)?sh$$' $(SOURCE_FOLDERS))
# Spack's recipes can only be imported by Spack.
TYPED_PYTHON = $(filter-out tests/% tools/package/spack_repo/%,$(call find_sources,-name '*.py')) \
	tests/guest/guest.py
PYTHON_SCRIPTS = $(shell grep -rIl '^\#!.*python' $(SOURCE_FOLDERS))
RUFF = PATH=$(BUILD)/ruff/bin:$$PATH ruff

.PHONY: lint lint-format lint-shell lint-python lint-types lint-javascript
lint: lint-format lint-shell lint-python lint-types lint-javascript \
	$(addprefix lint-tidy/,$(filter %.c,$(C_FILES)))

lint-format:
	clang-format --dry-run -Werror $(C_FILES)

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

lint-python:
	$(RUFF) check --quiet --no-cache . $(PYTHON_SCRIPTS)
	$(RUFF) format --quiet --no-cache --diff . $(PYTHON_SCRIPTS)

lint-types:
	$(if $(TYPED_PYTHON),mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy $(TYPED_PYTHON))

lint-javascript:
	$(if $(wildcard package.json),npm run --silent lint)

TIDY_FLAGS = $(C_FLAGS) -Itests/workloads \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I ompi-c fuse3))
lint-tidy/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)

# Kernel code is checked against the headers of the default guest, with what Kbuild would pass.
KERNEL := $(BUILD)/guest/6.1
KERNEL_COMMON = $(wildcard $(KERNEL)/usr/src/*-common)
KERNEL_INCLUDES = $(foreach part,/ /uapi,$(foreach folder,arch/x86/include include, \
	$(KERNEL_COMMON)/$(folder)$(part) $(KERNEL)/headers/$(folder)/generated$(part))) \
	$(KERNEL)/headers/include
KERNEL_FLAGS = -std=gnu11 -O2 -nostdinc -D__KERNEL__ -DMODULE -DCC_USING_FENTRY \
	-DKBUILD_MODNAME='"lint"' -D__KBUILD_MODNAME=lint $(addprefix -isystem ,$(KERNEL_INCLUDES)) \
	-include linux/kconfig.h -include linux/compiler_types.h -I$(<D) -DHAS_JOB_ARM -DHAS_NUM_PAGES \
	-DPIN_TAKES_AREAS
KERNEL_TIDY := $(addprefix lint-tidy/,$(wildcard kmod/*.c tests/modules/*/*.c))
$(KERNEL_TIDY): TIDY_FLAGS = $(KERNEL_FLAGS)
# The kernel, and OpenCL, decide which parameters their callbacks have.
$(KERNEL_TIDY) lint-tidy/tests/workloads/opencl/driver.c: TIDY_OPTIONS = --checks=-misc-unused-parameters
ifeq ($(KERNEL_COMMON),)
$(KERNEL_TIDY):
	@echo "$@ is skipped: it needs the headers that 'tools/setup check' fetches on Debian"
endif

# How far the analyser follows each function. `make check-full` gives it ten times as much.
ANALYSER_STEPS ?= 20000
ANALYSER_FLAGS = -Xclang -analyzer-config -Xclang max-nodes=$(ANALYSER_STEPS)

# Even when all is well, it counts aloud the warnings that it hid in system headers.
lint-tidy/%: % | $(GENERATED)
	@findings=$$(clang-tidy --quiet $(TIDY_OPTIONS) $< -- $(TIDY_FLAGS) $(ANALYSER_FLAGS) 2>&1) || \
		{ echo "$$findings"; exit 1; }
