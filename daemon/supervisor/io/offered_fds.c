/* Vetting and queuing them. The supervisor's loop. */
#include "daemon/supervisor/io/offered_fds.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/supervisor/io/closer.h"

/*
 * Keeps only what can be memory: a memfd, a device's node or a dma-buf. Every new child closes the
 * supervisor's descriptors, and would hang on one whose file system does.
 */
void offered_fds_add(struct offered_fds *offered, int fd)
{
    struct statx file;
    bool is_memory = fcntl(fd, F_GET_SEALS) >= 0 ||
                     (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 &&
                      (S_ISCHR(file.stx_mode) || !(file.stx_mode & S_IFMT)));
    if (offered->count < LENGTH(offered->each))
        offered->each[offered->count++] = is_memory ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
}

int offered_fds_take(struct offered_fds *offered)
{
    if (!offered->count)
        return -1;
    int fd = *offered->each;
    memmove(offered->each, offered->each + 1, --offered->count * sizeof fd);
    return fd;
}

void offered_fds_close(struct offered_fds *offered, const struct peer *sender)
{
    while (offered->count)
        closer_take(offered_fds_take(offered), sender->sender);
}

void offered_fds_archive(struct archive *archive, struct offered_fds *offered)
{
    KEEP_AT_MOST(archive, offered->count, LENGTH(offered->each));
    for (size_t i = 0; i < offered->count; i++)
        archive_fd(archive, &offered->each[i]);
}
