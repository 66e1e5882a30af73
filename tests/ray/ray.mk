# make test-ray   the operations page's recipe, with Ray from PyPI and the newest torch

.PHONY: test-ray

RAY := 2.60.0
PYTHON_SOURCES += tests/ray
PACKAGES += $(if $(filter test-ray,$(MAKECMDGOALS)),$(PYTHON_PACKAGES) g++ iproute2)

$(BUILD)/ray-$(RAY)/ready: | torch-newest
	$(call step,PIP)
	$(Q)$(NEWEST_TORCH_PYTHON) -m pip install --quiet --disable-pip-version-check --target $(@D) \
		ray==$(RAY)
	@touch $@

# Ray listens on every address, and asks the network about its host. So it gets only a loopback.
test-ray: torch-newest $(BUILD)/ray-$(RAY)/ready
	@$(TORCH_VARIABLES) PYTHONPATH=$(abspath $(BUILD)/python):$(abspath $(BUILD)/ray-$(RAY)) \
		unshare --net $$([ "$$(id -u)" -eq 0 ] || echo --map-root-user) \
		sh -c 'ip link set lo up && exec "$$@"' sh $(NEWEST_TORCH_PYTHON) -m pytest --quiet tests/ray
