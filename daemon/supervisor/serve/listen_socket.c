/* Making, inheriting and removing the daemon's two sockets. The supervisor's loop. */
#include "daemon/supervisor/serve/listen_socket.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/supervisor/serve/acceptor.h"
#include "proto/wire/address.h"
#include "proto/wire/channel.h"

/* The policy decides who is served, so the first socket is anyone's, unless a unit says how. */
static bool open_to_users(struct listen_sockets *sockets, const struct multi_user *mode,
                          struct status *status)
{
    const struct socket_file *common = &sockets->each[0].file;
    struct socket_file *admin = &sockets->each[1].file;
    char path[PATH_MAX];
    admin_socket_of(common->path, path);
    if (sockets->count == 1 && !socket_file_create(admin, path, status))
        return false;
    sockets->count = 2;
    if ((mode->has_admin_group &&
         (lchown(admin->path, (uid_t)-1, mode->admin_group) < 0 || chmod(admin->path, 0660) < 0)) ||
        (common->folder && chmod(common->folder, 0711) < 0) ||
        (!common->is_adopted && chmod(common->path, 0666) < 0))
        return fail(status, CODE_FAILED_PRECONDITION, "cannot open %s to other users: %m",
                    common->path);
    return true;
}

/* With socket activation: one socket, or two of which one is named "admin". */
bool listen_sockets_inherit(struct listen_sockets *sockets, struct status *status)
{
    AUTO_FREE char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    int admins = 0;
    int admin = 1;
    for (int i = 0; i < count; i++) {
        if (strcmp(names[i], "admin") == 0)
            admins++, admin = i;
        free(names[i]);
    }
    if (count < 0)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot take sockets from systemd: %s",
                    strerror(-count));
    if (count && (count - admins != 1 || admins > 1))
        return fail(status, CODE_FAILED_PRECONDITION,
                    "systemd passed %d socket%s; the daemon takes one for jobs, and at most one "
                    "more with FileDescriptorName=admin",
                    count, count == 1 ? "" : "s");
    for (int i = 0; i < count; i++, sockets->count++)
        if (!socket_file_adopt(&sockets->each[i].file, SD_LISTEN_FDS_START + (i ? admin : !admin),
                               status))
            return false;
    return true;
}

static void remove_sockets(struct listen_sockets *sockets)
{
    while (sockets->count)
        socket_file_remove(&sockets->each[--sockets->count].file);
}

void listen_sockets_archive(struct archive *archive, struct listen_sockets *sockets)
{
    if (archive_reads(archive) && sockets->count)
        return;
    KEEP_AT_MOST(archive, sockets->count, LENGTH(sockets->each));
    archive_check(archive, sockets->count, "no socket");
    for (size_t i = 0; i < sockets->count; i++)
        socket_file_archive(archive, &sockets->each[i].file);
}

/* Restored ones may have lost their files, or be those of a daemon that served several users. */
static bool renew_sockets(struct listen_sockets *sockets, const struct multi_user *mode,
                          struct status *status)
{
    if (sockets->count == 2 && !mode->enabled && !sockets->each[1].file.is_adopted) {
        socket_file_remove(&sockets->each[--sockets->count].file);
        if (!sockets->each[0].file.is_adopted)
            chmod(sockets->each[0].file.path, 0600);
    }
    for (size_t i = 0; i < sockets->count; i++)
        if (!socket_file_renew(&sockets->each[i].file, status))
            return false;
    return true;
}

bool listen_sockets_open(struct listen_sockets *sockets, struct node *node, const char *path,
                         struct status *status)
{
    bool ok = renew_sockets(sockets, &node->config->multi_user, status);
    if (ok && !sockets->count && (ok = socket_file_create(&sockets->each[0].file, path, status)))
        sockets->count = 1;
    if (!ok || (node->config->multi_user.enabled &&
                !open_to_users(sockets, &node->config->multi_user, status))) {
        remove_sockets(sockets);
        return false;
    }
    for (size_t i = 0; i < sockets->count; i++)
        sockets->each[i].acceptor =
            acceptor_start(node, sockets->each[i].file.fd, (struct entrance){.is_admin = i > 0});
    return true;
}

/* One left waiting on a socket of systemd's would have it start the daemon again and again. */
void listen_sockets_refuse(struct listen_sockets *sockets, const struct status *cause)
{
    for (size_t i = 0; i < sockets->count; i++) {
        for (int count = 0; count < SOMAXCONN; count++) {
            int fd = accept4(sockets->each[i].file.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
            if (fd < 0)
                break;
            struct channel channel;
            channel_init(&channel, fd, MAX_FRAME, MAX_FRAME);
            channel_say_goodbye(&channel, cause);
            channel_close(&channel);
        }
    }
}

void listen_sockets_close(struct listen_sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++)
        acceptor_stop(sockets->each[i].acceptor);
    remove_sockets(sockets);
}
