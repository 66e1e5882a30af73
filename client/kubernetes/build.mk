# The device plugin for Kubernetes. It is a program of its own, so that devctl needs no nghttp2.

MANIFEST = $(DESTDIR)$(DATADIR)/devmux/kubernetes/device-plugin.yaml

.PHONY: install-kubernetes uninstall-kubernetes
install: install-kubernetes
uninstall: uninstall-kubernetes

$(BUILD)/bin/devmux-kubernetes: $(call objects_under,client/kubernetes) \
		$(BUILD)/obj/client/kubernetes/kubelet.pb-c.o $(LIBRARY_OBJECTS) \
		$(call objects_named,client/devctl,container_edits.c grant_call.c invocation.c \
		opencl_driver.c) \
		| $(OPENCL_DRIVER) $(LIBRARY)
	$(call step,LINK)
	$(Q)$(LINK) -lnghttp2 -luv -ljansson -lprotobuf-c -ldl

install-kubernetes:
	install -D -m 644 systemd/kubernetes/device-plugin.yaml "$(MANIFEST)"

uninstall-kubernetes:
	rm -f "$(MANIFEST)"
