# make test-torch         all of tests/torch, on the newest torch and on the oldest; ONLY works
# make test-torch-quick   the tests that are not marked slow, on the newest
# make torch-newest       what $(WITH_NEWEST_TORCH) needs; likewise torch-oldest
#
# The environments are made in build/. To use an interpreter that has torch and requirements.txt
# already, set NEWEST_TORCH_PYTHON or OLDEST_TORCH_PYTHON.

.PHONY: test-torch test-torch-quick torch-newest torch-oldest

NEWEST_TORCH := 2.16.0
OLDEST_TORCH := 2.11.0
NEWEST_TORCH_PYTHON ?= $(BUILD)/torch-$(NEWEST_TORCH)/bin/python
OLDEST_TORCH_PYTHON ?= $(BUILD)/torch-$(OLDEST_TORCH)/bin/python

# test_gpu_build.py compiles it.
LEFT_OUT_SOURCES += tests/torch/gpu_double.c

PACKAGES += $(if $(filter torch-% %-torch test-torch%,$(MAKECMDGOALS)),$(PYTHON_PACKAGES) g++)

# Put before a command, it has Python find this build, and keep the compiled C++ there.
# uv installs no bytecode, so a Python that may not write it would compile torch in every job.
TORCH_VARIABLES = PYTHONPATH=$(abspath $(BUILD)/python) PYTHONDONTWRITEBYTECODE= \
	DEVMUX_TORCH_CACHE=$(abspath $(BUILD)/torch-cache)
WITH_NEWEST_TORCH = env $(TORCH_VARIABLES) $(NEWEST_TORCH_PYTHON)
WITH_OLDEST_TORCH = env $(TORCH_VARIABLES) $(OLDEST_TORCH_PYTHON)

# uv takes seconds where pip takes minutes. It is told to trust the system's certificates.
$(BUILD)/torch-%/ready: tests/torch/requirements.txt | packages
	$(call step,VENV)
	$(Q)"$(PYTHON)" -m venv $(@D)
	$(Q)$(@D)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(Q)UV_NATIVE_TLS=1 $(@D)/bin/uv pip install --quiet --python $(@D)/bin/python torch==$* -r $<
	@touch $@

torch_needs = python-package $(PYTHON_METADATA)/entry_points.txt $(BUILD)/bin/devmuxd \
	$(BUILD)/bin/devctl $(patsubst %/bin/python,%/ready,$(filter $(BUILD)/torch-%,$(1)))

torch-newest: $(call torch_needs,$(NEWEST_TORCH_PYTHON))
torch-oldest: $(call torch_needs,$(OLDEST_TORCH_PYTHON))

CHECKING_SKIPS := tests/harness/with_skips_checked torch
TORCH_TESTS = -m pytest --quiet tests/torch \
	-k '$(strip $(firstword $(ONLY)) $(patsubst %,or %,$(wordlist 2,$(words $(ONLY)),$(ONLY))))'

test-torch: torch-newest torch-oldest
	@$(CHECKING_SKIPS) $(WITH_NEWEST_TORCH) $(TORCH_TESTS)
	@$(CHECKING_SKIPS) $(WITH_OLDEST_TORCH) $(TORCH_TESTS)

test-torch-quick: torch-newest
	@$(CHECKING_SKIPS) $(WITH_NEWEST_TORCH) $(TORCH_TESTS) -m 'not slow'
