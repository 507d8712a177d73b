# `make demo` profiles tools/demo_job.c on two ranks. Under sudo the job still runs as the caller.
# It uses sudo only if that asks for no password. DEMO_SAMPLER=WAY does without, and takes that way.

DEMO_JOB := $(BUILD)/demo-job
DEMO_OUTPUT ?= rankflame-demo
DEMO_SUDO = $(if $(DEMO_SAMPLER)$(filter 0,$(shell id -u)),,$(shell sudo -n true 2>/dev/null && echo sudo))
DEMO_COMMAND = $(strip $(DEMO_SUDO) $(PROGRAM) record $(DEMO_SAMPLER:%=--sampler %)) -o $(DEMO_OUTPUT) -- \
	mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 $(DEMO_JOB)

$(DEMO_JOB): tools/demo_job.c
	@mkdir -p $(@D)
	mpicc.openmpi -O2 -g $(WARNINGS) -o $@ $< -lOpenCL -lm

demo: all $(DEMO_JOB)
	@echo '$$ $(DEMO_COMMAND)'
	@$(DEMO_COMMAND)
	@echo "Compare the ranks in a browser: $(DEMO_OUTPUT)/ranks/0000/flame.svg and 0001/flame.svg"
	@echo "See the GPU kernels: $(PROGRAM) report --table kernels $(DEMO_OUTPUT)"

check check-full: $(DEMO_JOB)
