# make install    also installs the units, the account, the policy, man pages and completion
# make debian     writes debian/, which dpkg-buildpackage needs
# make deb        runs dpkg-buildpackage in a copy of the tree, and leaves the package in build/

.PHONY: deb debian install-service uninstall-service

SYSCONFDIR ?= $(if $(filter /usr,$(PREFIX)),,$(PREFIX))/etc
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/devmux
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d

PACKAGES += $(if $(filter deb test-package test-node%,$(MAKECMDGOALS)), \
	debhelper build-essential)

UNITS := $(patsubst systemd/%,%,$(basename $(wildcard systemd/*.service.in)) \
	$(wildcard systemd/*.service systemd/*.socket systemd/*.target))
DOCS := $(wildcard *.md docs/*.md docs/*.svg)
POLICY = $(DESTDIR)$(SYSCONFDIR)/devmux/devmux.conf
COMPLETIONS = $(DESTDIR)$(DATADIR)/bash-completion/completions

# Each is PROGRAM.SECTION, and has a summary.
MANUALS := devmuxd.8 devctl.1 devmux-train.1 devmux-bench.1 devmux-kubernetes.8
summary.devmuxd := share accelerators among jobs
summary.devctl := inspect and manage devmux
summary.devmux-train := train a classifier through devmux
summary.devmux-bench := measure what devmux costs
summary.devmux-kubernetes := offer devmux to the kubelet
manual_path = $(DESTDIR)$(DATADIR)/man/man$(subst .,,$(suffix $(1)))/$(1)

configured = sed -e 's|@BINDIR@|$(BINDIR)|' -e 's|@SYSCONFDIR@|$(SYSCONFDIR)|' \
	-e 's|@DOCDIR@|$(DOCDIR)|' $(1)
# The pages are installed side by side, so their links to each other lose the folder.
flattened = sed -E 's,\]\((docs|\.\.)/([[:alpha:]-]+\.(md|svg)),](\2,g' $(1)
install_output = install -D -m 644 /dev/stdin

define newline


endef

install: install-service
install-service: private SHELL := bash
install-service: private .SHELLFLAGS := -o pipefail -c
install-service: $(PROGRAMS)
	$(foreach unit,$(UNITS),$(call configured,$(wildcard systemd/$(unit) systemd/$(unit).in)) | \
		$(install_output) "$(DESTDIR)$(UNITDIR)/$(unit)"$(newline))
	install -D -m 644 systemd/devmux.sysusers "$(DESTDIR)$(SYSUSERSDIR)/devmux.conf"
	[ -e "$(POLICY)" ] || $(call configured,systemd/devmux.conf) | $(install_output) "$(POLICY)"
	$(foreach page,$(DOCS),$(call flattened,$(page)) | \
		$(install_output) "$(DESTDIR)$(DOCDIR)/$(notdir $(page))"$(newline))
	$(foreach page,$(MANUALS),DOCDIR="$(DOCDIR)" systemd/manual $(BUILD)/bin/$(basename $(page)) \
		$(subst .,,$(suffix $(page))) '$(summary.$(basename $(page)))' | \
		$(install_output) "$(call manual_path,$(page))"$(newline))
	install -D -m 644 systemd/completion.bash "$(COMPLETIONS)/devctl"
	for name in $(filter-out devctl,$(notdir $(PROGRAMS))); do \
		ln -sf devctl "$(COMPLETIONS)/$$name"; done

# A policy that has been edited stays.
uninstall: uninstall-service
uninstall-service:
	if $(call configured,systemd/devmux.conf) | cmp -s - "$(POLICY)"; then rm "$(POLICY)"; fi
	rm -f $(foreach unit,$(UNITS),"$(DESTDIR)$(UNITDIR)/$(unit)") \
		"$(DESTDIR)$(SYSUSERSDIR)/devmux.conf" \
		$(foreach page,$(notdir $(DOCS)),"$(DESTDIR)$(DOCDIR)/$(page)") \
		$(foreach page,$(MANUALS),"$(call manual_path,$(page))") \
		$(foreach name,$(notdir $(PROGRAMS)),"$(COMPLETIONS)/$(name)")

# A DEB_REVISION above the installed one makes the package an upgrade.
DEB_REVISION ?= 1
DEB_SOURCE := $(BUILD)/deb/devmux
DEB_CONTENTS := .ci Makefile $(wildcard *.md) backends client daemon docs proto systemd tests
DEB_CUDA_HOME = $(shell realpath -m --relative-to=$(DEB_SOURCE) $(CUDA_ROOT))

# The entry's date is that of the newest source, so that the same tree gives the same package.
debian:
	cp -rT systemd/debian debian
	printf 'devmux (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' \
		$(RELEASE)-$(DEB_REVISION) $(RELEASE) "$$(sed -n 's/^Maintainer: //p' debian/control)" \
		"$$(date -R -r "$$(ls -t $(SOURCES) | head -n 1)")" > debian/changelog

# It uses the headers that `make` would. The copy keeps its objects from one time to the next.
deb: $(addprefix $(FOUND)/,$(call is_built,$(PARTS))) | packages
	rm -rf $(BUILD)/devmux_*.deb $(addprefix $(DEB_SOURCE)/,$(DEB_CONTENTS) debian)
	mkdir -p $(DEB_SOURCE) && cp -a $(DEB_CONTENTS) $(DEB_SOURCE)
	export MAKEFLAGS= CUDA_HOME="$(DEB_CUDA_HOME)" && \
		cd $(DEB_SOURCE) && make debian && \
		DEB_BUILD_OPTIONS="noautodbgsym $$DEB_BUILD_OPTIONS" dpkg-buildpackage --build=binary \
		--no-sign --no-pre-clean --check-builddeps --build-profiles=pkg.devmux.ownheaders
	mv $(BUILD)/deb/*.deb $(BUILD)
	@ls $(BUILD)/devmux_*.deb
