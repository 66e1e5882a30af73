/* Descriptors as the control message of a Unix socket. Any thread, and any forked child. */
#pragma once

#include <stdalign.h>
#include <sys/socket.h>

/* Linux's SCM_MAX_FD. With less room, recvmsg would itself close the rest, and might block. */
enum {
    MOST_FDS_AT_ONCE = 253
};

struct rights {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(MOST_FDS_AT_ONCE * sizeof(int))];
};

/* Has `header` send them from `room`. `count` may be 0. */
void rights_put(struct msghdr *header, struct rights *room, const int *fds, size_t count);

/* Returns how many came. `size` is the msg_controllen that the kernel gave back. */
size_t rights_get(const struct rights *received, size_t size, int fds[MOST_FDS_AT_ONCE]);
