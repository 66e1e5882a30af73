/* The side that goes through the daemon, with the library's defaults. The main thread. */
#include "client/examples/train/replica.h"
#include "tests/bench/driver.h"

struct session {
    devmux_client *client;
    devmux_device *device;
    devmux_stream *compute, *upload;
    devmux_event *uploaded[SESSION_SLOTS];
    devmux_kernel *kernels[SESSION_KERNELS];
    devmux_tensor *tensors[SESSION_TENSORS];
    devmux_graph *graph;

    devmux_listener *listener;
    uint64_t heard; /* the listener's thread owns it while there is one */
};

bool devmux_check(devmux_code code, struct status *status)
{
    if (code == DEVMUX_OK)
        return true;
    const devmux_error *error = devmux_last_error();
    return fail_as(status, (enum code)code, (enum reason)error->reason, "%s", error->message);
}

static void close_session(struct session *session)
{
    if (session->device)
        devmux_device_sync(session->device);
    devmux_trace_unregister(session->listener);
    devmux_disconnect(session->client);
    free(session);
}

static bool attach(struct session *s, const char *id, uint32_t flags, struct status *status)
{
    devmux_device_options options = {.size = sizeof options, .flags = flags};
    devmux_context *context = NULL;
    return devmux_check(devmux_connect(NULL, &s->client), status) &&
           devmux_check(devmux_device_open(s->client, id, &options, &s->device), status) &&
           devmux_check(devmux_device_default_context(s->device, &context), status) &&
           devmux_check(devmux_context_stream(context, DEVMUX_COMPUTE, 0, &s->compute), status) &&
           devmux_check(devmux_context_stream(context, DEVMUX_HOST_TO_DEVICE, 0, &s->upload),
                        status) &&
           devmux_check(devmux_event_create(s->device, &s->uploaded[0]), status) &&
           devmux_check(devmux_event_create(s->device, &s->uploaded[1]), status);
}

static bool open_with(const devmux_device_info *info, uint32_t flags, struct session **out,
                      struct status *status)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return out_of_memory(status);
    if (!attach(session, info->id, flags, status)) {
        close_session(session);
        return false;
    }
    *out = session;
    return true;
}

static bool open_session(const devmux_device_info *info, struct session **session,
                         struct status *status)
{
    return open_with(info, 0, session, status);
}

bool session_open_private(const devmux_device_info *info, struct session **session,
                          struct status *status)
{
    return open_with(info, DEVMUX_DEVICE_PRIVATE, session, status);
}

static void hear(void *user_data, const devmux_trace_event *event)
{
    struct session *session = user_data;
    if (event->kind == DEVMUX_TRACE_LOST)
        session->heard += event->count;
    else if (event->kind == DEVMUX_TRACE_LAUNCH)
        session->heard++;
}

devmux_device *session_device(const struct session *session)
{
    return session->device;
}

bool session_listen(struct session *s, struct status *status)
{
    const devmux_device_info *info = NULL;
    s->heard = 0;
    return devmux_check(devmux_device_get_info(s->device, &info), status) &&
           devmux_check(devmux_trace_register(s->client, info->platform, hear, s, &s->listener),
                        status);
}

uint64_t session_stop_listening(struct session *session)
{
    devmux_trace_unregister(session->listener);
    session->listener = NULL;
    return session->heard;
}

static bool compile(struct session *session, const char *source, const char *const *names,
                    int count, struct status *status)
{
    devmux_module *module = NULL;
    devmux_code code = devmux_module_compile(session->device, source, NULL, &module);
    for (int i = 0; i < count && code == DEVMUX_OK; i++)
        code = devmux_module_kernel(module, names[i], &session->kernels[i]);
    return devmux_check(code, status);
}

static bool create_tensor(struct session *session, int tensor, struct layout layout,
                          struct status *status)
{
    return devmux_check(devmux_tensor_create(session->device, layout.dtype,
                                             DEVMUX_SHAPE(layout.rows, layout.columns),
                                             &session->tensors[tensor]),
                        status);
}

static void destroy_tensor(struct session *session, int tensor)
{
    devmux_tensor_destroy(session->tensors[tensor]);
    session->tensors[tensor] = NULL;
}

static bool create_buffer(struct session *session, size_t size, void **data, struct status *status)
{
    devmux_buffer *buffer = NULL;
    return devmux_check(devmux_buffer_create(session->device, size, &buffer, data), status);
}

static bool write_tensor(struct session *session, int tensor, const void *data, size_t size,
                         struct status *status)
{
    return devmux_check(devmux_tensor_write(session->tensors[tensor], data, size), status);
}

static bool read_tensor(struct session *session, int tensor, void *data, size_t size,
                        struct status *status)
{
    return devmux_check(devmux_tensor_read(session->tensors[tensor], data, size), status);
}

static bool queue_launch(struct session *session, const struct launch *launch,
                         struct status *status)
{
    return devmux_check(launch_submit(launch, session->kernels, session->tensors), status);
}

static bool begin_recording(struct session *session, struct status *status)
{
    return devmux_check(devmux_graph_begin(session->device), status);
}

static bool end_recording(struct session *session, struct status *status)
{
    return devmux_check(devmux_graph_end(session->device, &session->graph), status);
}

static bool replay(struct session *session, struct status *status)
{
    return devmux_check(devmux_graph_replay(session->graph, NULL, DEVMUX_NO_ARGS), status);
}

static bool sync_compute(struct session *session, struct status *status)
{
    return devmux_check(devmux_stream_sync(session->compute), status);
}

/* devmux orders the upload and the launches by the tensor that they share. */
static bool queue_step(struct session *session, const struct upload *upload,
                       const struct step *step, struct status *status)
{
    devmux_copy_options options = {
        .size = sizeof options, .stream = session->upload, .flags = DEVMUX_COPY_ASYNC};
    devmux_code code = devmux_tensor_write_with(session->tensors[upload->tensor], upload->data,
                                                upload->size, &options);
    if (code == DEVMUX_OK)
        code = devmux_event_record(session->uploaded[upload->slot], session->upload);
    for (int i = 0; i < step->count && code == DEVMUX_OK; i++)
        code = launch_submit(&step->launches[i], session->kernels, session->tensors);
    return devmux_check(code, status);
}

static bool wait_for_slot(struct session *session, int slot, struct status *status)
{
    return devmux_check(devmux_event_sync(session->uploaded[slot]), status);
}

const struct driver devmux_driver = {
    .open = open_session,
    .close = close_session,
    .compile = compile,
    .tensor_create = create_tensor,
    .tensor_destroy = destroy_tensor,
    .buffer_create = create_buffer,
    .write = write_tensor,
    .read = read_tensor,
    .launch = queue_launch,
    .record_begin = begin_recording,
    .record_end = end_recording,
    .replay = replay,
    .sync = sync_compute,
    .step = queue_step,
    .slot_wait = wait_for_slot,
};
