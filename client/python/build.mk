# make python     the package, in build/python, and build/python-env/bin/python, which imports it
# make wheel      a wheel in build/dist
# make demo-gpt   trains the character model through a temporary daemon
# make demo-torch   trains a small transformer with PyTorch, likewise
# make bench-torch  PyTorch through devmux over PyTorch directly; CASES=... names some. It needs
#                   root, for the sandbox. tests/torch/torch.mk says which torch both use.

.PHONY: python python-package python-programs wheel demo-gpt demo-torch bench-torch

PYTHON_ENV := $(BUILD)/python-env
PYTHON_EXTENSION := $(BUILD)/python/devmux/_native.abi3.so
PYTHON_PACKAGES := python3-dev python3-venv
PACKAGES += $(if $(filter python wheel demo-gpt lint tidy/client/python/%,$(MAKECMDGOALS)), \
	$(PYTHON_PACKAGES))
PACKAGES += $(if $(filter demo-gpt,$(MAKECMDGOALS)),pocl-opencl-icd fortunes)

# pip asks for the package, and usually for the programs. The package alone needs much less.
ifeq ($(MAKECMDGOALS),python-package)
BUILD_PACKAGES := gcc libc6-dev protobuf-c-compiler libprotobuf-c-dev libbsd-dev uthash-dev
endif
PACKAGES += $(if $(filter python-package,$(MAKECMDGOALS)),python3-dev)

# What these goals need, for hatch_build.py to tell a user whose build has failed.
ifneq ($(filter python-package,$(MAKECMDGOALS)),)
packages: $(BUILD)/packages.txt
$(BUILD)/packages.txt: FORCE
	@mkdir -p $(@D) && echo $(sort $(PACKAGES)) > $@
endif

$(BUILD)/obj/client/python/native.o tidy/client/python/native.c: private SOURCE_FLAGS += \
	-isystem "$$("$(PYTHON)" -c 'import sysconfig; print(sysconfig.get_path("include"))')"

# It holds libdevmux and protobuf-c, so that a wheel needs nothing but libc. ctypes finds the
# library's functions in it.
$(PYTHON_EXTENSION): $(call objects,client/python/*.c) $(LIBRARY_OBJECTS)
	$(call step,LINK)
	$(Q)$(LINK) -shared -Wl,-Bsymbolic,-z,nodelete,--exclude-libs=ALL -l:libprotobuf-c.a

$(BUILD)/python/%: client/python/%
	@mkdir -p $(@D)
	$(Q)cp $< $@

# The files at any depth under those of the paths that exist.
files_under = $(foreach path,$(wildcard $(1)), \
	$(shell find $(path) -name __pycache__ -prune -o -type f ! -name '.*' -print))

# These are compiled on the user's machine, against the torch that is there.
TORCH_SOURCES := $(call files_under,backends/torch client/torch proto/torch proto/base/rebinding.* \
	backends/plugins/devmux_plugin.h client/include/devmux.h)

$(BUILD)/python/devmux/torch/src/%: %
	@mkdir -p $(@D)
	$(Q)cp $< $@

PYTHON_FILES := $(TORCH_SOURCES:%=$(BUILD)/python/devmux/torch/src/%) $(patsubst client/%,$(BUILD)/%, \
	$(call files_under,client/python/devmux client/python/_devmux_torch.py))

# A copy goes when its source does, or it would still be imported or compiled.
python-package: $(PYTHON_EXTENSION) $(PYTHON_FILES)
	$(Q)rm -f $(filter-out $^,$(call files_under,$(BUILD)/python/devmux))

# As much of an installed package's metadata as torch needs to find the entry point.
PYTHON_METADATA := $(BUILD)/python/devmux-$(RELEASE).dist-info

$(PYTHON_METADATA)/entry_points.txt: pyproject.toml
	$(Q)rm -rf $(BUILD)/python/devmux-*.dist-info && mkdir -p $(@D)
	$(Q)printf 'Metadata-Version: 2.1\nName: devmux\nVersion: %s\n' $(RELEASE) > $(@D)/METADATA
	$(Q)sed -n '/^\[project\.entry-points\./,/^$$/{s/project\.entry-points\.//;s/"//g;p}' $< > $@

$(PYTHON_ENV)/ready: client/python/requirements.txt | packages
	$(call step,VENV)
	$(Q)"$(PYTHON)" -m venv $(@D)
	$(Q)$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	$(Q)for site in $(@D)/lib/python*/site-packages; do echo ../../../../python > $$site/devmux.pth; done
	@touch $@

python: python-package $(PYTHON_METADATA)/entry_points.txt $(PYTHON_ENV)/ready

# Each finds its libraries in lib/devmux/NAME.libs, which hatch_build.py fills. An RPATH, unlike a
# RUNPATH, serves those libraries' own needs too. It also serves the drivers that an executor loads,
# so devmuxd shares no folder with devctl.
python-programs: $(BUILD)/bin/devmuxd $(BUILD)/bin/devctl $(OPENCL_DRIVER)
ifneq ($(filter python-programs,$(MAKECMDGOALS)),)
bundled_in = -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/$(1)$(basename $(@F)).libs'
$(BUILD)/bin/devmuxd $(BUILD)/bin/devctl: private LINK += $(call bundled_in,../lib/devmux/)
$(OPENCL_DRIVER): private LINK += $(call bundled_in,)
endif

wheel: $(PYTHON_ENV)/ready
	$(PYTHON_ENV)/bin/python -m pip wheel --quiet --no-deps --wheel-dir $(BUILD)/dist .

GPT_TEXT := $(addprefix /usr/share/games/fortunes/,literature people science wisdom work)

demo-gpt: python $(BUILD)/bin/devmuxd
	$(BUILD)/bin/devmuxd -- $(PYTHON_ENV)/bin/python client/examples/gpt/train.py $(GPT_TEXT)

demo-torch: torch-newest
	@$(BUILD)/bin/devmuxd -- $(WITH_NEWEST_TORCH) -m devmux.torch.demo

# The lines of a configuration that name the plugin. Each interpreter has its own.
$(BUILD)/torch-plugin/%.conf: $(filter-out client/%,$(TORCH_SOURCES)) \
		$(addprefix client/python/devmux/torch/,plugin.py _build.py _platforms.py) | torch-newest
	@mkdir -p $(@D)
	@$(WITH_NEWEST_TORCH) -m devmux.torch.plugin $(basename $@) >$@

bench-torch: torch-newest $(BUILD)/torch-plugin/for$(subst /,-,$(NEWEST_TORCH_PYTHON)).conf
	@cat tests/bench/devmux.conf $(lastword $^) >$(BUILD)/bench-torch.conf
	@$(BUILD)/bin/devmuxd --config $(BUILD)/bench-torch.conf -- $(WITH_NEWEST_TORCH) \
		-m devmux.torch.bench $(CASES)
