/*
 * A probe reads the machine with hwloc, which opens some 25 files for each CPU. An executor starts
 * on a job's path, so it only hands the kernel what the probe found. There is no state.
 */
#include "daemon/topology.h"

#include <hwloc.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>

#include "daemon/log.h"
#include "proto/base/heap.h"

enum {
    /* The most that Linux can be built for. */
    MAX_CPUS = 8192,
    MAX_NODES = 1024,
    WORD_BITS = 8 * sizeof(long),
};

struct node_mask {
    unsigned long words[MAX_NODES / WORD_BITS];
};

/* Only CPUs, nodes and perhaps PCI devices. */
static hwloc_topology_t load(bool with_pci)
{
    /* Merely loading hwloc's plugins brings in OpenCL, NVML and others. No call turns that off. */
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", true);
    hwloc_topology_t machine = NULL;
    must(hwloc_topology_init(&machine) < 0 ? NULL : machine);
    hwloc_topology_set_all_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
    /* Groups are what nodes hang from, once there are no packages. */
    hwloc_topology_set_type_filter(machine, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    if (with_pci)
        hwloc_topology_set_type_filter(machine, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
    /* A device is on its node even if a cgroup keeps the daemon off it. */
    hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                          HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(machine) == 0)
        return machine;
    log_notice("hwloc cannot read the machine's topology (%m), so NUMA nodes are ignored");
    hwloc_topology_destroy(machine);
    return NULL;
}

/* Where the kernel says -1, hwloc has the device beside every node, and so it comes out as 0. */
static int32_t pci_node(hwloc_topology_t machine, const char *address)
{
    hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(machine, address);
    /* An AMD GPU's partition has its number for a function, which the bus does not know. */
    if (!device && strchr(address, '.')) {
        char whole[40];
        snprintf(whole, sizeof whole, "%.*s.0", (int)strcspn(address, "."), address);
        device = hwloc_get_pcidev_by_busidstring(machine, whole);
    }
    return device ? hwloc_bitmap_first(hwloc_get_non_io_ancestor_obj(machine, device)->nodeset)
                  : -1;
}

/* A CPU device is all the CPUs that the daemon may use, and has a node only if they share one. */
static int32_t cpu_node(hwloc_topology_t machine, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t node = NULL;
    while ((node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node)))
        if (hwloc_bitmap_intersects(cpus, node->cpuset))
            return hwloc_bitmap_isincluded(cpus, node->cpuset) ? (int32_t)node->os_index : -1;
    return -1;
}

/* An executor that may use none of its node's CPUs, or no others, is not bound. */
static void describe(hwloc_topology_t machine, hwloc_const_cpuset_t given, Devmux__Device *device)
{
    if (device->numa_node < 0)
        device->numa_node =
            device->is_cpu ? cpu_node(machine, given) : pci_node(machine, device->pci_address);
    hwloc_obj_t node = device->numa_node < 0
                           ? NULL
                           : hwloc_get_numanode_obj_by_os_index(machine, device->numa_node);
    if (node && !hwloc_bitmap_isincluded(given, node->cpuset))
        for (int cpu = -1; (cpu = hwloc_bitmap_next(node->cpuset, cpu)) >= 0;)
            if (hwloc_bitmap_isset(given, cpu))
                APPEND(device->cpus, device->n_cpus) = (uint32_t)cpu;
    device->cpu_worker_threads =
        device->n_cpus ? (uint32_t)device->n_cpus : (uint32_t)hwloc_bitmap_weight(given);
}

void topology_describe(Devmux__DeviceList *list)
{
    bool with_pci = false;
    for (size_t i = 0; i < list->n_devices; i++)
        with_pci |= list->devices[i]->numa_node < 0 && *list->devices[i]->pci_address;
    hwloc_topology_t machine = load(with_pci);
    if (!machine)
        return;
    hwloc_cpuset_t given = must(hwloc_bitmap_alloc());
    if (hwloc_get_cpubind(machine, given, HWLOC_CPUBIND_THREAD) < 0)
        hwloc_bitmap_copy(given, hwloc_topology_get_allowed_cpuset(machine));
    for (size_t i = 0; i < list->n_devices; i++)
        describe(machine, given, list->devices[i]);
    hwloc_bitmap_free(given);
    hwloc_topology_destroy(machine);
}

/* The daemon's affinity may have shrunk since the probe. The kernel refuses an empty set. */
static void bind_threads(Devmux__Device *const *devices, size_t count)
{
    cpu_set_t given[MAX_CPUS / CPU_SETSIZE];
    cpu_set_t near[MAX_CPUS / CPU_SETSIZE] = {0};
    if (sched_getaffinity(0, sizeof given, given) < 0)
        return;
    for (size_t i = 0; i < count; i++) {
        if (!devices[i]->n_cpus)
            return;
        for (size_t each = 0; each < devices[i]->n_cpus; each++)
            CPU_SET_S(devices[i]->cpus[each], sizeof near, near);
    }
    CPU_AND_S(sizeof near, near, near, given);
    sched_setaffinity(0, sizeof near, near);
}

/*
 * False if the node is unknown, or if the daemon was told where memory must come from, as by
 * numactl or systemd. The kernel itself refuses a node that the machine lacks.
 */
static bool mask_to_prefer(int32_t node, struct node_mask *mask)
{
    int policy = MPOL_DEFAULT;
    syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL);
    if (node < 0 || node >= MAX_NODES || (policy != MPOL_DEFAULT && policy != MPOL_PREFERRED))
        return false;
    *mask = (struct node_mask){0};
    mask->words[node / WORD_BITS] = 1UL << node % WORD_BITS;
    return true;
}

void topology_bind(Devmux__Device *const *devices, size_t count)
{
    bind_threads(devices, count);

    /* Among several nodes, the kernel's default is right: that of the CPU that asks. */
    for (size_t i = 1; i < count; i++)
        if (devices[i]->numa_node != devices[0]->numa_node)
            return;
    struct node_mask mask;
    /* Here and in mbind, the kernel reads one bit fewer than it is told. */
    if (mask_to_prefer(devices[0]->numa_node, &mask))
        syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask.words, MAX_NODES + 1UL);
}

void topology_place(const Devmux__Device *device, void *memory, size_t size)
{
    struct node_mask mask;
    if (mask_to_prefer(device->numa_node, &mask))
        syscall(SYS_mbind, memory, size, MPOL_PREFERRED, mask.words, MAX_NODES + 1UL, 0U);
}

void topology_leave_cpu(void)
{
    cpu_set_t given[MAX_CPUS / CPU_SETSIZE];
    cpu_set_t others[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof given, given) < 0)
        return;
    memcpy(others, given, sizeof others);
    CPU_CLR_S((size_t)sched_getcpu(), sizeof others, others);
    if (sched_setaffinity(0, sizeof others, others) == 0)
        sched_setaffinity(0, sizeof given, given);
}
