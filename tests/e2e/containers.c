/* Clients in namespaces of their own, and `devctl cdi`. The system socket is in a private /run. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "proto/wire/bounds.h"
#include "tests/e2e/workload.h"
#include "tests/harness/users.h"

#define ONLY_HOST WITHOUT("cuda") WITHOUT("hip") WITHOUT("opencl")

static void start_system_daemon(const char *rest)
{
    require_namespaces();
    ck_assert(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
              mount("tmpfs", "/run", "tmpfs", 0, "mode=755") == 0);
    daemon_start_on(SYSTEM_SOCKET, multi_user_config(rest));
}

static json_t *spec_of(struct outcome outcome)
{
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    json_t *spec = json_loads(outcome.out, JSON_REJECT_DUPLICATES, NULL);
    ck_assert_str_eq(text_in(spec, "cdiVersion"), "0.5.0");
    ck_assert_str_eq(text_in(spec, "kind"), "devmux.local/device");
    return spec;
}

static json_t *edit_of(const json_t *owner, const char *kind)
{
    return json_object_get(json_object_get(owner, "containerEdits"), kind);
}

static json_t *device_of(const json_t *spec, const char *name)
{
    return entry_with(json_object_get(spec, "devices"), "name", name);
}

/* Does what a runtime does with the spec, to an image that has only libc and the program. */
static struct outcome run_in_container(const json_t *spec, const char *program)
{
    const char *script = "mkdir \"$1\"; mount -t tmpfs -o mode=755 tmpfs \"$1\"; cd \"$1\"\n"
                         "cp --parents $(ldd /bin/true | grep -o '/[^ ]*') .; cp \"$2\" program\n"
                         "bind() {\n"
                         "    if [ -d \"$1\" ]; then mkdir -p \".$2\"\n"
                         "    else install -D /dev/null \".$2\"; fi\n"
                         "    mount -o \"$3\" \"$1\" \".$2\"\n"
                         "}\n";
    const json_t *mounts = edit_of(spec, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *entry = json_array_get(mounts, i);
        const json_t *options = json_object_get(entry, "options");
        script = text_of("%sbind '%s' '%s' ", script, text_in(entry, "hostPath"),
                         text_in(entry, "containerPath"));
        for (size_t j = 0; j < json_array_size(options); j++)
            script = text_of("%s%s%c", script, json_string_value(json_array_get(options, j)),
                             j + 1 < json_array_size(options) ? ',' : '\n');
    }
    script = text_of(
        "%sfind . -type s; exec env -i %s \"$(command -v chroot)\" --userspec=%d:%d . "
        "/program",
        script, json_string_value(json_array_get(edit_of(device_of(spec, "socket"), "env"), 0)),
        ALICE, ALICE);
    return process_run(ARGV("unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "sh", "-ec",
                            script, "sh", scratch_path("image"), program));
}

TEST(the_cdi_spec_lets_a_bare_container_run_a_job_and_hides_the_admin_socket)
{
#ifdef __SANITIZE_ADDRESS__
    test_skip("a sanitizer build needs the sanitizer's own libraries");
#endif
    start_system_daemon(ONLY_HOST "[default]\n");
    ck_assert_int_eq(access(SYSTEM_ADMIN_SOCKET, W_OK), 0);
    DEVCTL_JSON("resume");
    ck_assert_int_eq(run_as(ALICE, ARGV("bin/devctl", "drain")).status, 5);

    json_auto_t *spec = spec_of(DEVCTL("cdi"));
    struct outcome outcome = run_in_container(spec, built("examples/scale"));
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    ck_assert_str_eq(outcome.out, "./run/devmux/devmux.sock\n2 4 6 8\n");
}

TEST(the_cdi_spec_offers_each_device_node)
{
    daemon_start(MOCK_KERNELS "devices = 3\ndevice_node = /dev/zero\n"
                              "[mock:2]\ndevice_node = /dev/full\n");
    struct outcome printed = DEVCTL("cdi");
    json_auto_t *spec = spec_of(printed);
    ck_assert_ptr_null(edit_of(device_of(spec, "socket"), "deviceNodes"));
    const json_t *nodes = edit_of(device_of(spec, "mock:2"), "deviceNodes");
    ck_assert_uint_eq(json_array_size(nodes), 1);
    ck_assert_str_eq(text_in(entry_with(nodes, "path", "/dev/full"), "permissions"), "rw");
    ck_assert_uint_eq(json_array_size(edit_of(device_of(spec, "all"), "deviceNodes")), 2);

    const char *file = scratch_path("devmux.json");
    ck_assert_str_eq(DEVCTL("cdi", "-o", file).out, "");
    ck_assert_str_eq(file_text(file), printed.out);
}

TEST(the_cdi_spec_offers_torch_only_from_a_folder_that_was_made_for_it)
{
    daemon_start(MOCK_KERNELS);
    const char *folder = scratch_path("python");
    ck_assert_ptr_null(strstr(DEVCTL("cdi").out, "DEVMUX_TORCH"));
    ck_assert_int_eq(DEVCTL("cdi", "--torch", folder).status, 3);
    process_run(ARGV("mkdir", "-p", text_of("%s/devmux/torch", folder)));
    ck_assert_contains(DEVCTL("cdi", "--torch", folder).err, "python -m devmux.torch.containers");

    process_run(ARGV("mkdir", text_of("%s/devmux/torch/built", folder)));
    struct outcome printed = DEVCTL("cdi", "--torch", folder);
    json_auto_t *spec = spec_of(printed);
    const json_t *mounts = edit_of(device_of(spec, "torch"), "mounts");
    const json_t *mount = entry_with(mounts, "containerPath", "/opt/conda/lib/python312.zip");
    ck_assert_str_eq(text_in(mount, "hostPath"), folder);
    ck_assert_ptr_null(strstr(printed.out, "PYTHONPATH"));
}

TEST(there_is_no_cdi_spec_for_a_folder_that_has_the_admin_socket)
{
    multi_user_start(MOCK_KERNELS);
    struct outcome outcome = DEVCTL("cdi");
    ck_assert(outcome.status != 0 && !*outcome.out);
    ck_assert_contains(outcome.err, "containers would get the administrators' socket");
}

static void work_as_init(void)
{
    ck_assert(getpid() == 1 && unshare(CLONE_NEWNS) == 0 &&
              mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
              mount("proc", "/proc", "proc", 0, NULL) == 0);
    check_works(open_device("mock:0"));
}

TEST(a_job_in_another_pid_namespace_is_known_by_its_pid_on_the_node)
{
    require_namespaces();
    daemon_start(MOCK_KERNELS);
    AUTO_CLOSE int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    ck_assert_int_eq(unshare(CLONE_NEWPID), 0);
    pid_t job = process_fork(work_as_init);
    ck_assert_int_eq(setns(own, CLONE_NEWPID), 0);
    ck_assert_int_eq(number_in(json_array_get(node_jobs(), 0), "pid"), job);
    process_kill(job);
    WAIT_UNTIL(node_job_count() == 0);
}

#define SHORT_ID "0123456789ab"
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffff56789abcdef0123456789abcdef0123456789abcdef0123456789abcdef0"

/* Stands in for conmon, and runs the words after its options. */
static const char *conmon(void)
{
    const char *script = "#!/bin/sh\nshift 4\n\"$@\"\nexit\n";
    const char *path = text_of("%s/conmon", scratch_path("bin"));
    process_run(ARGV("install", "-D", scratch_file("script", script, strlen(script)), path));
    return path;
}

/* The command ends with a job that stays. */
static pid_t start_in_container(const char *const *command)
{
    require_namespaces();
    daemon_start(ONLY_MOCK "kernel_fault = hang\n");
    ck_assert(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    process_start(command);
    WAIT_UNTIL(node_job_count() == 1);
    return (pid_t)number_in(json_array_get(node_jobs(), 0), "pid");
}

/* "ID CONTAINER", as ps has them once the job seems to be in that cgroup. */
static const char *container_in(pid_t job, const char *cgroup)
{
    const char *line = text_of("0::%s\n", cgroup);
    const char *path = text_of("/proc/%d/cgroup", job);
    umount(path);
    ck_assert_int_eq(mount(scratch_file("cgroup", line, strlen(line)), path, NULL, MS_BIND, NULL),
                     0);
    const json_t *listed = json_array_get(node_jobs(), 0);
    if (json_is_null(json_object_get(listed, "container")))
        return "none";
    return text_of("%s %s", text_in(listed, "container_id"), text_in(listed, "container"));
}

TEST(ps_finds_a_containers_id_in_the_cgroups_of_each_runtime)
{
    pid_t job = start_in_container(ARGV(built("examples/scale")));
    const char *const cgroups[] = {
        "/machine.slice/libpod-" ID ".scope/container",
        "/system.slice/docker-" ID ".scope/docker/" OTHER_ID,
        "/kubepods/besteffort/pod0f9e8d7c-1234-4321-8765-0123456789ab/" ID,
        "/system.slice/kubepods-besteffort.slice:cri-containerd:" ID,
    };
    for (size_t i = 0; i < LENGTH(cgroups); i++)
        ck_assert_str_eq(container_in(job, cgroups[i]), ID " " SHORT_ID);
    ck_assert_contains(DEVCTL("ps").out, "CONTAINER");
    ck_assert_str_eq(container_in(job, "/" ID "0/" SHORT_ID "/" ID "x"), "none");
    ck_assert_ptr_null(strstr(DEVCTL("ps").out, "CONTAINER"));
}

TEST(a_container_has_the_name_that_its_outermost_conmon_has)
{
    const char *parent = conmon();
    pid_t job = start_in_container(ARGV(parent, "-c", ID, "-n", "trainer", parent, "-c", ID, "-n",
                                        "forged", built("examples/scale")));
    ck_assert_str_eq(container_in(job, "/docker/" OTHER_ID), OTHER_ID " ffff56789abc");
    ck_assert_str_eq(container_in(job, "/user.slice"), ID " trainer");
    ck_assert_str_eq(container_in(job, "/libpod-" ID ".scope"), ID " trainer");
    ck_assert_contains(DEVCTL("top", "--count", "1").out, " trainer ");
}

TEST(a_containers_name_that_no_runtime_would_take_is_not_shown)
{
    pid_t job = start_in_container(
        ARGV(conmon(), "-c", ID, "-n", "a\033[2J\n\xff", built("examples/scale")));
    ck_assert_str_eq(container_in(job, "/"), ID " " SHORT_ID);
}
