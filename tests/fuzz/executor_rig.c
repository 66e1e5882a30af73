/* The supervisor's side of the rig: it grants everything, and counts. One thread. */
#include "tests/fuzz/executor_rig.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "backends/registry.h"
#include "daemon/executor/executor.h"
#include "tests/fuzz/target.h"

#define SETTING(key, value) \
    (&(Devmux__Setting){PROTOBUF_C_MESSAGE_INIT(&devmux__setting__descriptor), -1, key, value})

enum {
    DEVICES = 2
};

static struct channel executor = {.fd = -1};
static uint64_t last_attachment, finished_attachment, charged_bytes, leased_bytes[DEVICES];
static bool keeps_resources;
static Devmux__DeviceList devices = DEVMUX__DEVICE_LIST__INIT;

static void order(const Devmux__Order *message, int fd)
{
    struct status status;
    REQUIRE(channel_send(&executor, message, fd, &status));
}

static void grant(const Devmux__Lease *lease)
{
    static const struct status cause = {CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL, "it is full"};
    Devmux__Status full = status_to_message(&cause);
    Devmux__Grant answer = DEVMUX__GRANT__INIT;
    REQUIRE(lease->device < DEVICES && lease->least_bytes <= lease->bytes);
    answer.device = lease->device;
    if (lease->least_bytes <= devices.devices[0]->memory_bytes - leased_bytes[lease->device])
        answer.bytes = lease->least_bytes;
    else
        answer.refusal = &full;
    leased_bytes[lease->device] += answer.bytes;
    order(&ORDER(GRANT, grant, &answer), -1);
}

/* The catalogue has room for one slab, and one name in it. */
static struct {
    int fd;
    Devmux__Extent extent;
    Devmux__Resource *named;
} latest = {-1};

static void forget_slab(void)
{
    close_indirect(&latest.fd);
    latest.fd = -1;
    if (latest.named)
        message_free(latest.named);
    latest.named = NULL;
}

static void keep_name(const Devmux__SealedTensor *tensor)
{
    if (latest.fd < 0 || latest.named || !tensor->extent ||
        tensor->extent->slab != latest.extent.slab)
        return;
    REQUIRE(tensor->extent->bytes == latest.extent.bytes);
    latest.named = message_clone(tensor->resource);
}

/* It refuses to publish the container "refused". */
static void answer(const Devmux__Inquiry *inquiry, int *fd)
{
    static const struct status refusal = {CODE_ALREADY_EXISTS, REASON_NONE, "it is taken"};
    Devmux__Status why = status_to_message(&refusal);
    Devmux__Finding finding = DEVMUX__FINDING__INIT;
    static uint32_t device;
    finding.id = inquiry->id;
    if (inquiry->verb == DEVMUX__INQUIRY__VERB__ADD_SLAB) {
        REQUIRE(*fd >= 0 && inquiry->extent->slab_bytes <= leased_bytes[inquiry->device]);
        leased_bytes[device = inquiry->device] -= inquiry->extent->slab_bytes;
        forget_slab();
        latest.fd = take_fd(fd);
        latest.extent = *inquiry->extent;
        latest.extent.slab = inquiry->id;
        finding.extent = &latest.extent;
    } else if (inquiry->verb == DEVMUX__INQUIRY__VERB__PUBLISH) {
        REQUIRE(inquiry->n_tensors || inquiry->is_model);
        finding.failure = strcmp(inquiry->resource->container, "refused") == 0 ? &why : NULL;
        for (size_t i = 0; !finding.failure && i < inquiry->n_tensors; i++)
            keep_name(inquiry->tensors[i]);
    } else if (inquiry->verb <= DEVMUX__INQUIRY__VERB__CLAIM && latest.named &&
               inquiry->device == device &&
               strcmp(inquiry->resource->name, latest.named->name) == 0) {
        finding.resources = &latest.named;
        finding.n_resources = 1;
        finding.extent = &latest.extent;
    }
    if (inquiry->id)
        order(&ORDER(FINDING, finding, &finding), finding.extent ? latest.fd : -1);
}

static void take_report(const Devmux__Report *report, int *fd)
{
    Devmux__Turn open_turn = DEVMUX__TURN__INIT;
    Devmux__Charged charged = DEVMUX__CHARGED__INIT;
    switch (report->body_case) {
    case DEVMUX__REPORT__BODY_LEASE:
        grant(report->lease);
        break;
    case DEVMUX__REPORT__BODY_GIVE_BACK:
        REQUIRE(report->give_back->bytes <= leased_bytes[report->give_back->device]);
        leased_bytes[report->give_back->device] -= report->give_back->bytes;
        break;
    case DEVMUX__REPORT__BODY_CHARGE:
        charged.charge = report->charge;
        charged_bytes += report->charge->bytes;
        if (report->charge->id)
            order(&ORDER(CHARGED, charged, &charged), -1);
        break;
    case DEVMUX__REPORT__BODY_REFUND:
        charged_bytes -= report->refund->bytes;
        break;
    case DEVMUX__REPORT__BODY_DEMAND:
        open_turn.device = report->demand->device;
        if (report->demand->wants)
            order(&ORDER(TURN, turn, &open_turn), -1);
        break;
    case DEVMUX__REPORT__BODY_DETACHED:
        if (report->detached->finished)
            finished_attachment = report->detached->attachment;
        break;
    case DEVMUX__REPORT__BODY_INQUIRY:
        answer(report->inquiry, fd);
        break;
    case DEVMUX__REPORT__BODY_KEEPING:
        keeps_resources = report->keeping->devices != 0;
        break;
    default:
        REQUIRE(report->body_case != DEVMUX__REPORT__BODY_FATAL);
    }
}

/* Sleeps until the executor or `job`, which may be closed, has something. */
static void supervise(struct channel *job)
{
    static struct arena arena;
    struct pollfd fds[] = {{executor.fd, POLLIN | (channel_has_backlog(&executor) ? POLLOUT : 0)},
                           {job->fd, POLLIN | (channel_has_backlog(job) ? POLLOUT : 0)}};
    poll(fds, LENGTH(fds), -1);
    struct status status;
    struct frame frame;
    REQUIRE(channel_flush(&executor, &status));
    if (!channel_flush(job, &status))
        channel_drop_backlog(job);
    while (fds[0].revents && channel_receive(&executor, &frame, &status) == FRAME_READY) {
        const Devmux__Report *report =
            frame_decode(&frame, &devmux__report__descriptor, &arena, &status);
        REQUIRE(report);
        AUTO_CLOSE int fd = frame.fd_count ? take_fd(&frame.fds[0]) : -1;
        take_report(report, &fd);
    }
}

static void *run_executor(void *fd)
{
    executor_main(*(int *)fd);
    abort();
}

static void start_executor(void)
{
    static int sockets[2];
    Devmux__Setting *settings[] = {
        SETTING("devices", "2"),
        SETTING("memory", "8MiB"),
        SETTING("peers", "all"),
        SETTING("fail_copy_of", "13"),
        SETTING("kernel_fault.fail", "fail"),
        SETTING("kernel_fault.refuse", "refuse"),
    };
    struct status status;
    const struct backend_config config = {settings, LENGTH(settings)};
    REQUIRE(backend_named("mock")->enumerate(&config, &devices, &status));
    devices.devices[0]->id = "mock:0";
    devices.devices[1]->id = "mock:1";

    pthread_t thread = 0;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    REQUIRE(pthread_create(&thread, NULL, run_executor, &sockets[1]) == 0);
    channel_init(&executor, sockets[0], MAX_FRAME, MAX_FRAME);
    Devmux__Start start = DEVMUX__START__INIT;
    start.version = PROTOCOL_VERSION;
    start.platform = "mock";
    start.settings = settings;
    start.n_settings = LENGTH(settings);
    start.devices = devices.devices;
    start.n_devices = DEVICES;
    order(&ORDER(START, start, &start), -1);
}

void rig_attach(struct channel *job)
{
    if (executor.fd < 0)
        start_executor();
    int sockets[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    Devmux__Terms terms = DEVMUX__TERMS__INIT;
    terms.attachment = ++last_attachment;
    terms.priority = DEVMUX__PRIORITY__PRIORITY_NORMAL;
    terms.weight = 1;
    terms.is_metered = last_attachment > 1;
    order(&ORDER(ADOPT, adopt, &terms), sockets[1]);
    close(sockets[1]);
    channel_init(job, sockets[0], MAX_FRAME, SIZE_MAX);
}

void rig_detach(struct channel *job)
{
    channel_close(job);
    while (finished_attachment != last_attachment)
        supervise(job);
    forget_slab();
}

void rig_send(struct channel *job, const Devmux__Request *request, int fd)
{
    struct status hung_up;
    channel_send(job, request, fd, &hung_up);
}

const Devmux__Reply *rig_receive(struct channel *job)
{
    static struct arena arena;
    struct status status;
    struct frame frame;
    enum frame_state state = FRAME_NONE;
    while ((state = channel_receive(job, &frame, &status)) == FRAME_NONE)
        supervise(job);
    if (state == FRAME_CLOSED)
        return NULL;
    REQUIRE(state == FRAME_READY);
    const Devmux__Reply *reply = frame_decode(&frame, &devmux__reply__descriptor, &arena, &status);
    REQUIRE(reply);
    return reply;
}

bool rig_keeps_resources(void)
{
    return keeps_resources;
}

void rig_await_refunds(void)
{
    while (charged_bytes)
        supervise(&(struct channel){.fd = -1});
}
