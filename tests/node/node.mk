# make test-node         the package under a live systemd, in a Debian 12 guest; needs root
# make test-node-quick   of its steps, those that are not marked as slow, in a smaller guest

.PHONY: test-node test-node-quick

PYTHON_SOURCES += tests/node

PACKAGES += $(if $(filter test-node test-node-quick,$(MAKECMDGOALS)), \
	debhelper mmdebstrap e2fsprogs qemu-system-x86)
PACKAGES += $(if $(filter test-node,$(MAKECMDGOALS)),$(PYTHON_PACKAGES) g++ patchelf)

$(BUILD)/tests/node-job: $(call objects,tests/node/job.c) $(LIBRARY)
	$(call step,LINK)
	$(Q)$(LINK) $(WITH_LIBDEVMUX)

# `make deb` always builds, which a change to a step or to a page does not need.
NODE_PACKAGE := $(BUILD)/devmux_$(RELEASE)-$(DEB_REVISION)_amd64.deb
$(NODE_PACKAGE): $(filter-out client/python/% client/torch/% backends/torch/%, \
		$(call files_under,Makefile backends client daemon proto systemd tests/bench)) \
		| $(addprefix $(FOUND)/,$(call is_built,$(PARTS))) packages
	$(Q)$(MAKE) deb

test-node test-node-quick: all $(NODE_PACKAGE) $(BUILD)/tests/node-job

test-node: torch-newest
	$(TORCH_VARIABLES) TORCH_PYTHON=$(NEWEST_TORCH_PYTHON) tests/node/run $(BUILD) all $(ONLY)

test-node-quick:
	tests/node/run $(BUILD) quick $(ONLY)
