# make compat         other people's OpenCL programs, directly and through devmux; takes an hour
# make compat-quick   the part of that which CI runs
# make compat-pyopencl   PyOpenCL's own tests, both ways; pip fetches them
# ONLY='clblast api@' runs the tests that have those in their names.

.PHONY: compat compat-quick compat-pyopencl

COMPAT_PACKAGES := pocl-opencl-icd python3 python3-pyopencl piglit clblast-tests clinfo clpeak
PACKAGES += $(if $(filter compat compat-quick,$(MAKECMDGOALS)),$(COMPAT_PACKAGES))
PACKAGES += $(if $(filter compat-pyopencl,$(MAKECMDGOALS)), \
	pocl-opencl-icd python3-pyopencl python3-mako python3-pytest python3-pip python3-venv)

compat compat-quick: $(BUILD)/bin/devmuxd $(BUILD)/bin/devctl | packages
	@python3 tests/compat/compat.py $(BUILD) $(ONLY) $(if $(filter %-quick,$@),--quick)

# Debian's interpreter is the one that has its PyOpenCL.
compat-pyopencl: $(BUILD)/bin/devmuxd $(BUILD)/bin/devctl | packages
	@/usr/bin/python3 -B tests/compat/pyopencl_suite.py $(BUILD) $(ONLY)

$(BUILD)/tests/no_images.so: $(call objects,tests/doubles/no_images.c)
	$(call step,LINK)
	$(Q)$(LINK) -shared

# The driver's own tests. Only the harness uses libdevmux, which must not get in the driver's way.
$(BUILD)/tests/opencl: $(call objects,tests/compat/*.c) $(JOB_HARNESS) | $(BUILD)/tests/no_images.so
	$(call step,LINK)
	$(Q)$(LINK) -lOpenCL $(WITH_LIBDEVMUX) -lprotobuf-c $(CHECK_LIBS)

test-programs: $(BUILD)/tests/opencl
