/*
 * Where devices sit among the machine's NUMA nodes, and keeping an executor near its own. For
 * probes and executors, never the supervisor. Placement is advice: a refusal is no error.
 */
#pragma once

#include "proto/wire/devmux.pb-c.h"

/* In a probe. Gives each device its CPUs, and its node unless the back end has. */
void topology_describe(Devmux__DeviceList *list);

/*
 * At an executor's start, before it has a second thread. All its threads then run on the CPUs of
 * its devices' nodes and prefer their memory, within the affinity that it was given. If one of the
 * devices is on no node of this machine, they may run anywhere.
 */
void topology_bind(Devmux__Device *const *devices, size_t count);

/*
 * Any thread. The pages of a shared mapping that do not exist yet will come from the device's node,
 * whichever process touches them first. So it must come before the mapping is populated.
 */
void topology_place(const Devmux__Device *device, void *memory, size_t size);

/* Moves the calling thread to another of its CPUs, if it has one. It remains free to come back. */
void topology_leave_cpu(void);
