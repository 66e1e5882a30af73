# make test-kubernetes   the device plugin, against the kubelet's side written with grpcio

.PHONY: test-kubernetes
PACKAGES += $(if $(filter test-kubernetes,$(MAKECMDGOALS)),$(PYTHON_PACKAGES) pocl-opencl-icd)
lint-python format-python: private PYTHON_SOURCES += tests/kubernetes

test-kubernetes: python $(addprefix $(BUILD)/bin/,devmuxd devctl devmux-kubernetes)
	@PYTHONPATH=tests/python $(PYTHON_ENV)/bin/python -B -m pytest --quiet tests/kubernetes \
		-k '$(subst $() , or ,$(strip $(ONLY)))'
