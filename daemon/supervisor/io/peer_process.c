/* Only files that anyone may read, since the service cannot trace jobs. The supervisor's loop. */
#include "daemon/supervisor/io/peer_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/sandbox/cgroup_map.h"
#include "proto/base/heap.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* from Linux 6.5 */
#endif

FILE *peer_process_open(int connection, const char *name)
{
    struct ucred peer = {0};
    char path[32];
    struct stat process;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    snprintf(path, sizeof path, "/proc/%d", (int)peer.pid);
    AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
    if (fstat(folder, &process) < 0 || process.st_uid != peer.uid)
        return NULL;
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : must(fdopen(fd, "r"));
}

/* Where the kernel cannot say, a pid that was used again can only be another of the same user's. */
bool peer_process_has_ended(int connection)
{
    AUTO_CLOSE int pidfd = -1;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){sizeof pidfd}) < 0)
        return errno != ENOPROTOOPT;
    return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) != 0;
}

/* No ordinary user can give a namespace all of the node's ids, so an equal map is as good. */
bool peer_process_has_our_ids(int connection)
{
    CLEANUP(close_file) FILE *ours = fopen("/proc/self/gid_map", "re");
    if (!ours)
        return errno == ENOENT; /* a kernel without user namespaces */
    CLEANUP(close_file) FILE *theirs = peer_process_open(connection, "gid_map");
    for (int c = 0; theirs && (c = getc(ours)) == getc(theirs);)
        if (c == EOF)
            return !peer_process_has_ended(connection);
    return false;
}
