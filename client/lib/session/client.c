/* Connecting to the daemon, and listing its devices. Any thread. */
#include "client/lib/session/client.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "client/lib/link/handles.h"
#include "client/lib/link/introduction.h"
#include "client/lib/link/link_pool.h"
#include "client/support/environment.h"
#include "client/support/job_name.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"
#include "proto/wire/address.h"

/* Shorter than the daemon's, since nothing brings an executor back. */
#define DEFAULT_EXECUTOR_TIMEOUT (10 * SECOND)
#define LONGEST_TIMEOUT (365 * SECOND * 24 * 3600)

struct client {
    struct sockaddr_un address;
    struct timeouts timeouts;
    devmux_device **devices; /* some may have been closed */
    size_t device_count;

    /* The node's devices do not change while the daemon runs, so it is asked once. */
    struct listing *listing;
};

static void destroy(struct link *link)
{
    struct client *client = link->owner;
    listing_destroy(client->listing);
    free(client->devices);
    free(client);
}

static bool choose_timeouts(uint64_t milliseconds, struct timeouts *timeouts, struct status *status)
{
    const char *text = environment("DEVMUX_TIMEOUT");
    *timeouts = (struct timeouts){DEFAULT_TIMEOUT_SECONDS * SECOND, DEFAULT_EXECUTOR_TIMEOUT};
    if (!milliseconds && !text)
        return true;
    uint64_t ns = MIN(milliseconds, LONGEST_TIMEOUT / MILLISECOND) * MILLISECOND;
    if (!milliseconds && !parse_duration(text, &ns, status))
        return fail_within(status, "DEVMUX_TIMEOUT");
    *timeouts = (struct timeouts){ns, ns};
    return ns >= MILLISECOND || invalid(status, "DEVMUX_TIMEOUT: a timeout is at least 1ms");
}

/* connect() blocks while the daemon's backlog is full, for as long as a send may. */
static bool dial(struct sockaddr_un address, uint64_t timeout_ns, int *out, struct status *status)
{
    const char *path = address.sun_path;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval limit = {(time_t)(timeout_ns / SECOND),
                            (long)(timeout_ns % SECOND / MICROSECOND)};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) < 0)
        return fail(status, CODE_RESOURCE_EXHAUSTED, "cannot make a socket: %m");
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0) {
        *out = take_fd(&fd);
        return true;
    }
    if (errno == EACCES)
        return fail(status, CODE_PERMISSION_DENIED,
                    "%s: %m; a daemon serves only the user who started it", path);
    if (errno == EAGAIN)
        return fail_as(status, CODE_DEADLINE_EXCEEDED, REASON_NO_DAEMON,
                       "timed out: the daemon at %s takes no connections", path);
    return fail_as(status, CODE_UNAVAILABLE, REASON_NO_DAEMON,
                   "no daemon at %s (%m); start devmuxd, set DEVMUX_SOCKET, or run the program as "
                   "'devmuxd -- PROGRAM'",
                   path);
}

static struct link *connect_to(struct sockaddr_un address, uint64_t timeout_ns,
                               const char *job_name, bool renumbers, struct status *status)
{
    int fd = -1;
    struct link *link =
        dial(address, timeout_ns, &fd, status) ? link_create(fd, timeout_ns, status) : NULL;
    if (!link || link_introduce(link, job_name, renumbers, status))
        return link;
    link_leave(link);
    return NULL;
}

devmux_code client_connect(const devmux_connect_options *given, bool renumbers,
                           devmux_client **client)
{
    static const struct link_events events = {.destroy = destroy};
    struct status status;
    devmux_connect_options options;
    char job_name[MAX_NAME + 1];
    struct client *made = calloc(1, sizeof *made);
    struct link *link = NULL;
    if (!(made || out_of_memory(&status)) || !require(client, &status) ||
        !options_read(&options, sizeof options, given, &status) ||
        !choose_timeouts(options.timeout_ms, &made->timeouts, &status) ||
        !job_name_choose(options.job_name, job_name, &status) ||
        !socket_address(options.socket ? options.socket : default_socket(), &made->address,
                        &status) ||
        !(link =
              connect_to(made->address, made->timeouts.daemon_ns, job_name, renumbers, &status))) {
        free(made);
        return error_report(&status, "connect");
    }
    link->owner = made;
    link->events = &events;
    devmux_client *handle = handle_create(link, HANDLE_CLIENT, made, &status);
    link->users += handle != NULL;
    link_leave(link);
    if (!handle)
        return error_report(&status, "connect");
    *client = handle;
    return DEVMUX_OK;
}

devmux_code devmux_connect(const devmux_connect_options *options, devmux_client **client)
{
    return client_connect(options, true, client);
}

struct link *client_dial_again(devmux_client *handle, struct status *status)
{
    struct link *link = NULL;
    const struct client *client = handle_enter(handle, HANDLE_CLIENT, &link, status);
    if (!client)
        return NULL;
    struct sockaddr_un address = client->address;
    uint64_t timeout_ns = link->timeout_ns;
    link_leave(link);
    return connect_to(address, timeout_ns, "", false, status);
}

void devmux_disconnect(devmux_client *handle)
{
    static const struct status cause = {CODE_CANCELLED, REASON_NONE, "the client was disconnected"};
    struct status ignored;
    struct link *link = NULL;
    struct client *client = handle_enter(handle, HANDLE_CLIENT, &link, &ignored);
    if (!client)
        return;
    /* With the handle revoked, nothing changes the list of devices. They are closed before the link
     * is, so that their work fails as cancelled and not as lost. */
    handle_revoke(handle);
    pthread_mutex_unlock(&link->lock);
    for (size_t i = 0; i < client->device_count; i++)
        devmux_device_close(client->devices[i]);
    pthread_mutex_lock(&link->lock);
    link_lose(link, &cause);
    link->users--;
    link_leave(link);
}

bool client_call(devmux_client *handle, Devmux__Request *request, Devmux__Reply__BodyCase expected,
                 struct answer *answer, struct status *status)
{
    return client_pass(handle, request, -1, expected, answer, status);
}

bool client_pass(devmux_client *handle, Devmux__Request *request, int fd,
                 Devmux__Reply__BodyCase expected, struct answer *answer, struct status *status)
{
    struct link *link = NULL;
    if (!handle_enter(handle, HANDLE_CLIENT, &link, status))
        return false;
    bool ok = link_call(link, request, fd, expected, answer, status);
    link_leave(link);
    return ok;
}

struct timeouts client_timeouts(devmux_client *handle)
{
    struct status ignored;
    struct link *link = NULL;
    const struct client *client = handle_enter(handle, HANDLE_CLIENT, &link, &ignored);
    if (!client)
        return (struct timeouts){0};
    struct timeouts timeouts = client->timeouts;
    link_leave(link);
    return timeouts;
}

bool client_adopt(devmux_client *handle, devmux_device *device, struct status *status)
{
    struct link *link = NULL;
    struct client *client = handle_enter(handle, HANDLE_CLIENT, &link, status);
    if (!client)
        return false;
    size_t at = 0;
    while (at < client->device_count && handle_is_live(client->devices[at]))
        at++;
    devmux_device **devices = client->devices;
    if (at == client->device_count && (devices = reallocarray(devices, at + 1, sizeof(void *)))) {
        client->devices = devices;
        client->device_count++;
    }
    if (devices)
        devices[at] = device;
    link_leave(link);
    return devices || out_of_memory(status);
}

static bool fetch_listing(struct link *link, struct client *client, struct status *status)
{
    Devmux__Request request = REQUEST(LIST_DEVICES, list_devices, &empty_message);
    ANSWER(answer);
    if (!link_call(link, &request, -1, DEVMUX__REPLY__BODY_DEVICES, &answer, status))
        return false;
    if (client->listing) {
        listing_resize(client->listing, answer.reply->devices);
        return true;
    }
    client->listing = listing_create(answer.reply, status);
    answer.reply = NULL;
    return client->listing != NULL;
}

const struct listing *client_listing(devmux_client *handle, struct status *status)
{
    struct link *link = NULL;
    struct client *client = handle_enter(handle, HANDLE_CLIENT, &link, status);
    if (!client)
        return NULL;
    bool ok = fetch_listing(link, client, status) || client->listing;
    const struct listing *listing = ok ? client->listing : NULL;
    link_leave(link);
    return listing;
}

devmux_code devmux_list_devices(devmux_client *client, const devmux_device_info *const **devices,
                                size_t *count)
{
    struct status status;
    const struct listing *listing = NULL;
    if (!require(devices, &status) || !require(count, &status) ||
        !(listing = client_listing(client, &status)))
        return error_report(&status, "list devices");
    *devices = listing->devices;
    *count = listing->device_count;
    return DEVMUX_OK;
}
