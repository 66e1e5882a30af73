/* Order through the driver: wait lists, user events, callbacks, times and threads. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/compat/rig.h"

static void check_user_event_holds_only_what_follows_it(void)
{
    rig_open();
    cl_command_queue after = make_queue(devices[0], 0), apart = make_queue(devices[0], 0);
    cl_mem buffer = make_counted(8);
    cl_event gate = make_user_event();
    cl_event first = queue_change(queue, buffer, 8, 1, 1, gate);
    cl_event second = queue_change(queue, buffer, 8, 0, 2, NULL);
    cl_event third = queue_change(after, buffer, 8, 5, 1, second);
    queue_change(apart, buffer, 8, 100, 1, NULL);
    ck_assert_int_eq(read_int(apart, buffer, 3), 103);
    ck_assert(state_of(first) == CL_QUEUED && state_of(second) == CL_QUEUED &&
              state_of(third) == CL_QUEUED && state_of(gate) == CL_SUBMITTED);
    ck_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    ck_assert_int_eq(clSetUserEventStatus(gate, CL_COMPLETE), CL_INVALID_OPERATION);
    WAIT_UNTIL(state_of(third) == CL_COMPLETE);
    ck_assert_int_eq(read_int(apart, buffer, 3), 213);
}

TEST(a_user_event_holds_only_what_follows_it)
{
    check_user_event_holds_only_what_follows_it();
}

TEST(a_user_event_holds_only_what_follows_it_without_the_ring)
{
    setenv("DEVMUX_NO_RING", "1", true);
    check_user_event_holds_only_what_follows_it();
}

static void CL_CALLBACK note_state(cl_event event, cl_int state, void *noted)
{
    (void)event;
    *(atomic_int *)noted = state;
}

TEST(a_failed_user_event_ends_what_waits_for_it_and_the_queue_goes_on)
{
    rig_open();
    cl_mem buffer = make_counted(8);
    cl_event gate = make_user_event();
    cl_event first = queue_change(queue, buffer, 8, 1, 1, gate);
    cl_event second = queue_change(make_queue(devices[0], 0), buffer, 8, 1, 1, first);
    atomic_int noted = CL_QUEUED;
    int number = 0;
    ck_cl(clSetEventCallback(second, CL_COMPLETE, note_state, &noted));
    ck_cl(clSetUserEventStatus(gate, -7));
    ck_assert_int_eq(clWaitForEvents(1, &second), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    WAIT_UNTIL(noted < 0);
    ck_assert_int_eq(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &number, 1, &first, NULL),
                     CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    ck_assert_int_eq(read_int(queue, buffer, 3), 3);
}

/* The kernel ends only when the other queue has written, so any order between them is a hang. */
TEST(a_running_kernel_holds_up_no_other_queue_even_with_many_reads_behind_it)
{
    enum {
        COUNT = 4 << 20
    };
    setenv("POCL_MAX_PTHREAD_COUNT", "2", true);
    daemon_start(ONLY_OPENCL);
    rig_open();
    cl_mem flag = make_counted(1), large = make_counted(COUNT);
    int *numbers = memset(count_up(COUNT), 0, COUNT * sizeof(int));
    cl_kernel kernel = rig_kernel("await_flag");
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &flag));
    cl_event running = NULL;
    cl_command_queue behind[] = {queue, make_queue(devices[0], 0), make_queue(devices[0], 0)};
    ck_cl(clEnqueueTask(queue, kernel, 0, NULL, &running));
    for (size_t at = 0, count = 1024, turn = 0; at < COUNT;
         at += count, count = at < COUNT / 2 ? 1 << 12 : COUNT - at)
        ck_cl(clEnqueueReadBuffer(behind[turn++ % LENGTH(behind)], large, CL_FALSE,
                                  at * sizeof(int), count * sizeof(int), numbers + at, 1, &running,
                                  NULL));
    cl_command_queue other = make_queue(devices[0], 0);
    ck_assert_int_eq(read_int(other, make_counted(8), 5), 5);
    ck_cl(clEnqueueWriteBuffer(other, flag, CL_TRUE, 0, sizeof(int), &(int){1}, NO_EVENTS));
    ck_cl(clFinish(behind[0]) | clFinish(behind[1]) | clFinish(behind[2]) |
          clReleaseEvent(running));
    ck_assert(memcmp(numbers, count_up(COUNT), COUNT * sizeof(int)) == 0);
}

TEST(a_write_takes_the_bytes_that_an_earlier_read_brings)
{
    rig_open();
    cl_command_queue other = make_queue(devices[0], 0);
    cl_mem from = make_counted(8), to = make_counted(8);
    for (int round = 1; round <= 20; round++) {
        int relay[8] = {0};
        cl_event read = NULL;
        cl_command_queue writer = round % 2 ? queue : other;
        queue_change(queue, from, 8, 1, 1, NULL);
        ck_cl(clEnqueueReadBuffer(queue, from, CL_FALSE, 0, sizeof relay, relay, 0, NULL, &read));
        ck_cl(clEnqueueWriteBuffer(writer, to, CL_FALSE, 0, sizeof relay, relay, 1, &read, NULL));
        ck_cl(clReleaseEvent(read));
        ck_assert_int_eq(read_int(writer, to, 7), 7 + round);
    }
}

TEST(out_of_order_a_command_passes_a_held_one_but_not_a_barrier)
{
    rig_open();
    cl_command_queue loose = make_queue(devices[0], CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem buffer = make_counted(8);
    cl_event gate = make_user_event(), marker = NULL;
    queue_change(loose, buffer, 8, 0, 2, gate);
    ck_cl(clEnqueueMarkerWithWaitList(loose, 0, NULL, &marker));
    cl_event passing = queue_change(loose, buffer, 8, 1, 1, NULL);
    ck_cl(clEnqueueBarrierWithWaitList(loose, NO_EVENTS));
    cl_event last = queue_change(loose, buffer, 8, 10, 1, NULL);
    ck_cl(clWaitForEvents(1, &passing));
    ck_assert(state_of(marker) == CL_QUEUED && state_of(last) == CL_QUEUED);
    ck_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    ck_cl(clFinish(loose));
    ck_assert_int_eq(state_of(marker), CL_COMPLETE);
    ck_assert_int_eq(read_int(queue, buffer, 3), 18);
    ck_cl(clReleaseEvent(marker));
}

TEST(out_of_order_many_held_commands_each_start_or_fail_with_their_own_events)
{
    enum {
        HELD = 3000
    };
    static cl_event gates[HELD], markers[HELD];
    rig_open();
    cl_command_queue loose = make_queue(devices[0], CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event never = make_user_event(), doomed = make_user_event(), all = NULL, failed = NULL;
    for (size_t i = 0; i < HELD; i++) {
        gates[i] = make_user_event();
        ck_cl(clEnqueueMarkerWithWaitList(loose, 2, (cl_event[]){gates[i], gates[i]}, &markers[i]));
    }
    ck_cl(clEnqueueMarkerWithWaitList(loose, HELD, markers, &all));
    ck_cl(clEnqueueMarkerWithWaitList(loose, 2, (cl_event[]){never, doomed}, &failed));
    ck_cl(clSetUserEventStatus(doomed, -1));
    ck_assert_int_eq(state_of(failed), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);

    for (size_t i = HELD; i-- > 0;) {
        ck_assert(state_of(markers[i]) == CL_QUEUED && state_of(all) == CL_QUEUED);
        ck_cl(clSetUserEventStatus(gates[i], CL_COMPLETE));
        ck_cl(clWaitForEvents(1, &markers[i]) | clReleaseEvent(markers[i]));
    }
    ck_cl(clWaitForEvents(1, &all));
    ck_cl(clSetUserEventStatus(never, CL_COMPLETE));
    ck_cl(clReleaseEvent(all) | clReleaseEvent(failed));
}

/* The read must wait for an idle queue, which it would never get if later kernels kept passing. */
TEST(out_of_order_a_large_read_is_not_passed_while_it_waits_for_running_work)
{
    enum {
        COUNT = 2 << 20
    };
    setenv("POCL_MAX_PTHREAD_COUNT", "2", true);
    daemon_start(ONLY_OPENCL);
    rig_open();
    cl_command_queue loose = make_queue(devices[0], CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem flag = make_counted(1), large = make_counted(COUNT), small = make_counted(8);
    int *numbers = memset(count_up(COUNT), 0, COUNT * sizeof(int));
    cl_kernel kernel = rig_kernel("await_flag");
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &flag));
    ck_cl(clEnqueueTask(loose, kernel, NO_EVENTS));
    ck_cl(clEnqueueReadBuffer(loose, large, CL_FALSE, 0, COUNT * sizeof(int), numbers, NO_EVENTS));
    cl_int later = state_of(queue_change(loose, small, 8, 1, 1, NULL));
    ck_cl(clEnqueueWriteBuffer(queue, flag, CL_TRUE, 0, sizeof(int), &(int){1}, NO_EVENTS));
    ck_cl(clFinish(loose));
    ck_assert_int_eq(later, CL_QUEUED);
    ck_assert_int_eq(numbers[COUNT - 1], COUNT - 1);
    ck_assert_int_eq(read_int(queue, small, 3), 4);
}

static void CL_CALLBACK open_gate(cl_event event, cl_int state, void *gate)
{
    (void)event;
    clSetUserEventStatus(gate, state);
}

TEST(callbacks_and_held_commands_run_while_the_program_makes_no_call_and_has_released_all)
{
    rig_open();
    cl_command_queue other = make_queue(devices[0], 0);
    cl_mem buffer = make_counted(8);
    cl_event start = make_user_event(), gate = make_user_event(), read = NULL;
    atomic_int noted[] = {CL_QUEUED, CL_QUEUED, CL_QUEUED};
    int number = 0;
    ck_cl(clEnqueueReadBuffer(other, buffer, CL_FALSE, 4, 4, &number, 1, &gate, &read));
    for (cl_int state = CL_COMPLETE; state <= CL_SUBMITTED; state++)
        ck_cl(clSetEventCallback(read, state, note_state, &noted[state]));
    ck_cl(clSetEventCallback(queue_change(queue, buffer, 8, 1, 4, start), CL_COMPLETE, open_gate,
                             gate));
    ck_cl(clReleaseEvent(read));
    ck_cl(clReleaseCommandQueue(other));
    ck_cl(clReleaseMemObject(buffer));
    ck_cl(clReleaseContext(context));
    ck_cl(clSetUserEventStatus(start, CL_COMPLETE));
    WAIT_UNTIL(noted[CL_COMPLETE] == CL_COMPLETE && noted[CL_RUNNING] == CL_RUNNING &&
               noted[CL_SUBMITTED] == CL_SUBMITTED);
    ck_assert_int_eq(number, 8);
}

static atomic_int relayed;

/* Reads what the last fill wrote, and queues the next. The last one lets go of everything. */
static void CL_CALLBACK relay(cl_event event, cl_int state, void *buffer)
{
    int next = read_int(queue, buffer, 0) + 1;
    ck_cl(state | clReleaseEvent(event));
    if (next > 50) {
        ck_cl(clReleaseMemObject(buffer) | clReleaseCommandQueue(queue) |
              clReleaseContext(context));
        relayed = next;
        return;
    }
    ck_cl(clEnqueueFillBuffer(queue, buffer, &next, sizeof next, 0, sizeof next, 0, NULL, &event));
    ck_cl(clSetEventCallback(event, CL_COMPLETE, relay, buffer));
}

TEST(a_callback_may_queue_and_wait_and_release_the_context)
{
    rig_open();
    cl_event first = NULL;
    ck_cl(clEnqueueMarker(queue, &first));
    ck_cl(clSetEventCallback(first, CL_COMPLETE, relay, make_counted(1)));
    WAIT_UNTIL(relayed == 51);
}

static cl_ulong time_of(cl_event event, cl_profiling_info what)
{
    return INFO(cl_ulong, clGetEventProfilingInfo, event, what);
}

TEST(a_commands_times_are_in_order_and_its_own)
{
    rig_open();
    cl_command_queue timed = make_queue(devices[0], CL_QUEUE_PROFILING_ENABLE);
    cl_mem buffer = make_counted(1 << 16);
    cl_event gate = make_user_event(), events[3];
    ck_cl(clEnqueueFillBuffer(timed, buffer, &(int){1}, 4, 0, 4, NO_EVENTS));
    ck_cl(clFinish(timed));
    events[0] = queue_change(timed, buffer, 1 << 16, 1, 1, gate);
    events[1] = queue_change(timed, buffer, 8, 1, 1, NULL);
    ck_cl(clEnqueueMarkerWithWaitList(timed, 0, NULL, &events[2]));
    cl_ulong time = 0;
    ck_assert_int_eq(clGetEventProfilingInfo(events[0], CL_PROFILING_COMMAND_END, 8, &time, NULL),
                     CL_PROFILING_INFO_NOT_AVAILABLE);
    usleep(20000);
    ck_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    ck_cl(clFinish(timed));
    for (size_t i = 0; i < LENGTH(events); i++) {
        for (cl_uint what = CL_PROFILING_COMMAND_QUEUED; what < CL_PROFILING_COMMAND_END; what++)
            ck_assert_uint_le(time_of(events[i], what), time_of(events[i], what + 1));
        ck_assert_uint_ge(time_of(events[i], CL_PROFILING_COMMAND_START), time);
        time = time_of(events[i], CL_PROFILING_COMMAND_END);
    }
    ck_assert_uint_gt(time_of(events[0], CL_PROFILING_COMMAND_END),
                      time_of(events[0], CL_PROFILING_COMMAND_START));
    ck_assert_uint_ge(time_of(events[0], CL_PROFILING_COMMAND_SUBMIT) -
                          time_of(events[0], CL_PROFILING_COMMAND_QUEUED),
                      19 * MILLISECOND);
    ck_cl(clReleaseEvent(events[2]));
}

/* No memory is as fast as the bound, so only a time that leaves out some of the write is below. */
TEST(a_queues_first_write_is_timed_whole)
{
    rig_open();
    const size_t size = 64 << 20;
    AUTO_FREE char *bytes = calloc(1, size);
    cl_event event = NULL;
    ck_cl(clEnqueueWriteBuffer(make_queue(devices[0], CL_QUEUE_PROFILING_ENABLE),
                               rig_buffer(0, size, NULL), CL_TRUE, 0, size, bytes, 0, NULL,
                               &event));
    ck_assert_uint_ge(time_of(event, CL_PROFILING_COMMAND_END) -
                          time_of(event, CL_PROFILING_COMMAND_START),
                      MILLISECOND);
    ck_cl(clReleaseEvent(event));
}

TEST(old_events_do_not_use_up_the_streams_of_released_queues)
{
    rig_open();
    static cl_event events[600];
    for (size_t i = 0; i < LENGTH(events); i++) {
        cl_command_queue brief = make_queue(devices[0], 0);
        ck_cl(clEnqueueMarker(brief, &events[i]));
        ck_cl(clReleaseCommandQueue(brief));
    }
    ck_cl(clWaitForEvents(LENGTH(events), events));
}

enum {
    THREADS = 4,
    ROUNDS = 60,
    BURST = 50
};

static atomic_int callbacks_run;

static void CL_CALLBACK count_callback(cl_event event, cl_int state, void *unused)
{
    (void)unused;
    callbacks_run += state == CL_COMPLETE && clReleaseEvent(event) == CL_SUCCESS;
}

/* All threads add to `shared` on the one queue, and each to a buffer of its own on another. */
static void *hammer(void *shared)
{
    cl_command_queue own = make_queue(devices[0], CL_QUEUE_PROFILING_ENABLE);
    cl_kernel kernel = rig_kernel("apply");
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &shared));
    ck_cl(clSetKernelArg(kernel, 1, 8, (int[]){1, 0x3F800000 /* 1.0f */}));
    for (int round = 0; round < ROUNDS; round++) {
        cl_mem buffer = make_counted(8);
        cl_event gate = make_user_event();
        cl_event event = queue_change(round % 2 ? own : queue, buffer, 8, round, 1, gate);
        for (int i = 0; i < BURST; i++)
            ck_cl(clEnqueueTask(queue, kernel, NO_EVENTS));
        ck_cl(clEnqueueWaitForEvents(own, 1, &event));
        ck_cl(clSetEventCallback(event, CL_COMPLETE, count_callback, NULL));
        ck_cl(clSetUserEventStatus(gate, CL_COMPLETE));
        ck_assert_int_eq(read_int(own, buffer, 1), 1 + round);
        ck_cl(clReleaseEvent(gate));
        ck_cl(clReleaseMemObject(buffer));
    }
    return NULL;
}

TEST(threads_share_a_context_and_a_queue)
{
    rig_open();
    cl_mem shared = make_counted(1);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, hammer, shared), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_eq(read_int(queue, shared, 0), THREADS * ROUNDS * BURST);
    WAIT_UNTIL(callbacks_run == THREADS * ROUNDS);
}

TEST(more_commands_than_a_stream_takes_wait_behind_a_user_event)
{
    rig_open();
    cl_mem buffer = make_counted(1);
    cl_event gate = make_user_event();
    ck_cl(clEnqueueWaitForEvents(queue, 1, &gate));
    for (int i = 1; i <= 5000; i++)
        ck_cl(clEnqueueFillBuffer(queue, buffer, &i, sizeof i, 0, sizeof i, NO_EVENTS));
    ck_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    ck_assert_int_eq(read_int(queue, buffer, 0), 5000);
}
