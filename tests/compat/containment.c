/* What an OpenCL program gets from the daemon, and what `devctl exec` does around its command. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/compat/rig.h"
#include "tests/harness/users.h"

#include <CL/cl_icd.h>

#define EXEC(...) ARGV(built("bin/devctl"), "exec", __VA_ARGS__)
#define WARNING "never attached"

static const char *divert(int fd)
{
    const char *path = scratch_path("output");
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT, 0600);
    ck_assert_int_eq(dup2(file, fd), fd);
    return path;
}

static const char *maps_of(pid_t pid)
{
    return process_run(ARGV("cat", text_of("/proc/%d/maps", (int)pid))).out;
}

static pid_t executor_pid(void)
{
    const char *field =
        strstr(process_run(ARGV(built("bin/devctl"), "ps", "--json")).out, "\"executor_pid\":");
    return field ? (pid_t)strtol(strchr(field, ':') + 1, NULL, 10) : 0;
}

/* This daemon, like any that a test here starts, has the environment of `devctl exec`. */
TEST(the_program_loads_no_vendor_and_the_daemon_not_the_driver_and_a_release_detaches)
{
    daemon_start(ONLY_OPENCL);
    rig_open();
    cl_mem buffer = make_counted(8);
    ck_assert(strstr(maps_of(getpid()), "libdevmux-opencl") &&
              !strstr(maps_of(getpid()), "libpocl"));
    const char *executors = maps_of(executor_pid());
    ck_assert(strstr(executors, "libpocl") && !strstr(executors, "libdevmux-opencl"));
    ck_cl(clEnqueueFillBuffer(queue, buffer, "x", 1, 0, 8, NO_EVENTS));
    ck_cl(clReleaseContext(context) | clReleaseCommandQueue(queue) | clReleaseMemObject(buffer));
    WAIT_UNTIL(!executor_pid());
}

TEST(a_daemon_whose_loader_finds_the_driver_by_itself_is_shown_no_platform)
{
    const char *driver = built("lib/devmux/libdevmux-opencl.so");
    setenv("OCL_ICD_VENDORS", scratch_file("own.icd", driver, strlen(driver)), true);
    daemon_start(OPENCL_AND_MOCK);
    ck_assert_contains(process_run(ARGV(built("bin/devctl"), "list", "--json")).out,
                       "finds no driver");
}

TEST(a_private_kernel_prints_to_the_programs_output_and_a_shared_one_does_not)
{
    struct daemon daemon = daemon_start(ONLY_OPENCL);
    const char *output = divert(STDOUT_FILENO);
    for (int is_private = 0; is_private <= 1; is_private++) {
        setenv("DEVMUX_PRIVATE", is_private ? "1" : "0", true);
        rig_open();
        cl_kernel kernel = rig_kernel("greet");
        ck_cl(clSetKernelArg(kernel, 0, sizeof is_private, &is_private));
        ck_cl(clEnqueueTask(queue, kernel, NO_EVENTS));
        ck_cl(clFinish(queue));
    }
    ck_assert_str_eq(file_text(output), "kernel says 1\n");
    ck_assert_contains(daemon_stop(daemon), "kernel says 0");
}

TEST(a_sandboxed_kernel_has_the_programs_includes_and_prints_to_its_output)
{
    multi_user_start(ONLY_OPENCL "[default]\n");
    setenv("DEVMUX_PRIVATE", "1", true);
    const char *output = divert(STDOUT_FILENO);
    rig_open();
    static const char header[] = "#define NUMBER 77\n";
    cl_program program = make_program(
        text_of("#include \"%s\"\nkernel void tell(void) { printf(\"%%d\\n\", NUMBER); }",
                scratch_file("number.h", header, strlen(header))));
    ck_cl(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    ck_cl(clEnqueueTask(queue, kernel_in(program, "tell"), NO_EVENTS));
    ck_cl(clFinish(queue));
    ck_assert_str_eq(file_text(output), "77\n");
}

TEST(a_quota_sizes_the_device_and_refuses_a_buffer_with_a_message)
{
    setenv("DEVMUX_MEMORY", "8MiB", true);
    const char *errors = divert(STDERR_FILENO);
    rig_open();
    ck_assert_uint_eq(INFO(cl_ulong, clGetDeviceInfo, devices[0], CL_DEVICE_GLOBAL_MEM_SIZE),
                      8 << 20);
    cl_mem first = rig_buffer(0, 6 << 20, NULL);
    ck_refused(clCreateBuffer(context, 0, 6 << 20, NULL, &error), CL_MEM_OBJECT_ALLOCATION_FAILURE);
    ck_assert_contains(file_text(errors), "is 8.0 MiB");
    ck_cl(clReleaseMemObject(first));
    rig_buffer(0, 6 << 20, NULL);
}

TEST(a_changed_quota_reaches_a_running_program)
{
    struct daemon daemon = daemon_start(ONLY_OPENCL "[default]\nmemory = 8MiB\n");
    rig_open();
    ck_refused(clCreateBuffer(context, 0, 16 << 20, NULL, &error), CL_INVALID_BUFFER_SIZE);
    daemon_reload(daemon, ONLY_OPENCL "[default]\nmemory = 32MiB\n");
    rig_buffer(0, 16 << 20, NULL);
    daemon_reload(daemon, ONLY_OPENCL "[default]\nmemory = 4MiB\n");
    ck_assert_uint_eq(INFO(cl_ulong, clGetDeviceInfo, devices[0], CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                      4 << 20);
    ck_assert_uint_eq(INFO(cl_ulong, clGetDeviceInfo, devices[0], CL_DEVICE_GLOBAL_MEM_SIZE),
                      4 << 20);
}

TEST(a_crashing_kernel_is_an_error_and_a_new_context_works)
{
#ifdef __SANITIZE_ADDRESS__
    test_skip("the sanitizer would speak of the crash");
#endif
    daemon_start(ONLY_OPENCL);
    const char *errors = divert(STDERR_FILENO);
    rig_open();
    cl_mem buffer = make_counted(8);
    cl_kernel kernel = rig_kernel("crash");
    cl_event event = NULL;
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    ck_cl(clEnqueueTask(queue, kernel, 0, NULL, &event));
    ck_assert_int_eq(clFinish(queue), CL_OUT_OF_RESOURCES);
    ck_assert_int_lt(state_of(event), 0);
    ck_assert_int_eq(clEnqueueTask(queue, kernel, NO_EVENTS), CL_OUT_OF_RESOURCES);
    ck_assert_contains(file_text(errors), "executor");
    ck_cl(clReleaseEvent(event) | clReleaseKernel(kernel) | clReleaseMemObject(buffer) |
          clReleaseCommandQueue(queue) | clReleaseContext(context));
    rig_open();
    ck_assert_int_eq(read_int(queue, make_counted(8), 7), 7);
}

TEST(a_new_context_finds_a_restarted_daemon_and_works_in_a_forked_child)
{
    struct daemon daemon = daemon_start(ONLY_OPENCL);
    rig_open();
    daemon_stop(daemon);
    daemon_start_on(daemon.socket, ONLY_OPENCL);
    rig_open();
    cl_kernel kernel = rig_kernel("greet");
    pid_t child = fork();
    if (!child) {
        ck_assert_int_eq(clFinish(queue), CL_INVALID_COMMAND_QUEUE);
        ck_cl(clReleaseKernel(kernel) | clReleaseCommandQueue(queue) | clReleaseContext(context));
        rig_open();
        _exit(read_int(queue, make_counted(8), 7));
    }
    int outcome = 0;
    ck_assert(waitpid(child, &outcome, 0) == child && WEXITSTATUS(outcome) == 7);
    ck_cl(clFinish(queue));
}

TEST(with_no_matching_device_there_is_none_and_it_says_why)
{
    setenv("DEVMUX_DEVICE", "opencl:99", true);
    const char *errors = divert(STDERR_FILENO);
    cl_uint count = 0;
    ck_assert_int_eq(clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 0, NULL, &count),
                     CL_DEVICE_NOT_FOUND);
    ck_assert_contains(file_text(errors), "matches 'opencl:99'");
}

TEST(with_no_daemon_there_is_no_device_and_it_says_why)
{
    setenv("DEVMUX_SOCKET", scratch_path("absent"), true);
    const char *errors = divert(STDERR_FILENO);
    cl_uint count = 0;
    ck_assert_int_eq(clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 0, NULL, &count),
                     CL_DEVICE_NOT_FOUND);
    ck_assert_contains(file_text(errors), "absent");
}

static void CL_CALLBACK count_failure(cl_event event, cl_int state, void *count)
{
    (void)event;
    *(_Atomic int *)count += state < 0;
}

TEST(a_lost_executor_fails_running_and_held_commands_and_calls_back)
{
    daemon_start(ONLY_OPENCL);
    divert(STDERR_FILENO);
    rig_open();
    cl_mem flag = make_counted(1);
    cl_kernel kernel = rig_kernel("await_flag");
    cl_event gate = make_user_event(), events[3];
    _Atomic int failures = 0;
    int number = -1;
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &flag));
    ck_cl(clEnqueueTask(queue, kernel, 0, NULL, &events[0]));
    ck_cl(clEnqueueReadBuffer(queue, flag, CL_FALSE, 0, 4, &number, 0, NULL, &events[1]));
    ck_cl(clEnqueueTask(queue, kernel, 1, &gate, &events[2]));
    for (size_t i = 0; i < LENGTH(events); i++)
        ck_cl(clSetEventCallback(events[i], CL_COMPLETE, count_failure, &failures) |
              clReleaseEvent(events[i]));
    pid_t executor = executor_pid();
    ck_assert(executor > 0 && kill(executor, SIGKILL) == 0);
    WAIT_UNTIL(failures == 2);
    ck_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    WAIT_UNTIL(failures == 3);
    ck_assert_int_eq(number, -1);
    ck_assert_int_eq(clFinish(queue), CL_OUT_OF_RESOURCES);
}

TEST(later_entry_points_give_errors_and_no_slot_is_empty)
{
    rig_open();
    void *const *slots = *(void *const *const *)context;
    for (size_t i = 0; i < sizeof(cl_icd_dispatch) / sizeof *slots; i++)
        ck_assert_msg(slots[i], "slot %zu is empty", i);
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc image = {CL_MEM_OBJECT_IMAGE2D, 4, 4};
    const cl_int no = CL_INVALID_OPERATION;
    ck_refused(clCreateCommandQueueWithProperties(context, devices[0], NULL, &error), no);
    ck_refused(clCreatePipe(context, 0, 4, 4, NULL, &error), no);
    ck_refused(clCreateSamplerWithProperties(context, NULL, &error), no);
    ck_refused(clCloneKernel(rig_kernel("greet"), &error), no);
    ck_refused(clCreateProgramWithIL(context, "x", 1, &error), no);
    ck_refused(clCreateBufferWithProperties(context, NULL, 0, 4, NULL, &error), no);
    ck_refused(clCreateImageWithProperties(context, NULL, 0, &format, &image, NULL, &error), no);
    ck_assert_ptr_null(clSVMAlloc(context, 0, 4, 0));
    ck_assert_int_eq(clGetHostTimer(devices[0], &(cl_ulong){0}), no);
}

TEST(exec_warns_only_if_no_descendant_attached_and_passes_the_status_on)
{
    struct outcome idle = process_run(EXEC("--", "sh", "-c", "exit 42"));
    ck_assert_int_eq(idle.status, 42);
    ck_assert_contains(idle.err, WARNING);
    struct outcome nested = process_run(EXEC("--", built("bin/devctl"), "exec", "--", "sh", "-c",
                                             "\"$0\"; :", built("examples/scale")));
    ck_assert_str_eq(nested.out, "2 4 6 8\n");
    ck_assert_str_eq(nested.err, "");
    struct outcome missing = process_run(EXEC("--", scratch_path("absent")));
    ck_assert(missing.status == 127 && !strstr(missing.err, WARNING));
}

TEST(exec_passes_signals_on_and_its_command_does_not_outlive_it)
{
    const int signals[] = {SIGKILL, SIGTERM, SIGXCPU, SIGWINCH, SIGTSTP, SIGRTMIN + 1};
    for (size_t i = 0; i < LENGTH(signals); i++) {
        struct process exec = process_start(
            EXEC("--", "sh", "-c", "trap 'exit 9' $0; echo $$; while :; do sleep 0.02; done",
                 text_of("%d", i ? signals[i] : SIGTERM)));
        WAIT_UNTIL(strchr(file_text(exec.out_path), '\n'));
        kill(exec.pid, signals[i]);
        WAIT_UNTIL(!process_is_alive((pid_t)strtol(file_text(exec.out_path), NULL, 10)));
        siginfo_t change;
        ck_assert_int_eq(waitid(P_PID, (id_t)exec.pid, &change, WEXITED | WSTOPPED | WNOWAIT), 0);
        ck_assert_int_eq(change.si_code == CLD_STOPPED, signals[i] == SIGTSTP);
        kill(exec.pid, SIGCONT);
        ck_assert_int_eq(process_wait(exec).status, i ? 9 : 128 + SIGKILL);
    }
    ck_assert_int_eq(process_run(EXEC("--", "sh", "-c", "kill -USR1 $$")).status, 128 + SIGUSR1);
}
