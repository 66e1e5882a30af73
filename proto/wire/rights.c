/* Writing and reading SCM_RIGHTS. */
#include "proto/wire/rights.h"

#include <string.h>
#include <sys/param.h>

void rights_put(struct msghdr *header, struct rights *room, const int *fds, size_t count)
{
    size_t size = count * sizeof *fds;
    struct cmsghdr head = {
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memset(room->bytes, 0, CMSG_SPACE(size));
    memcpy(room->bytes, &head, sizeof head);
    memcpy(room->bytes + CMSG_LEN(0), fds, size);
    header->msg_control = room;
    header->msg_controllen = count ? CMSG_SPACE(size) : 0;
}

/* The bytes may be a journal's, so no length is believed. One call brings one such message. */
size_t rights_get(const struct rights *received, size_t size, int fds[MOST_FDS_AT_ONCE])
{
    struct cmsghdr head;
    size = MIN(size, sizeof received->bytes);
    for (size_t at = 0; at + sizeof head <= size; at += CMSG_ALIGN(head.cmsg_len)) {
        memcpy(&head, received->bytes + at, sizeof head);
        if (head.cmsg_len < CMSG_LEN(0) || head.cmsg_len > size - at)
            break;
        if (head.cmsg_level != SOL_SOCKET || head.cmsg_type != SCM_RIGHTS)
            continue;
        size_t count = MIN((head.cmsg_len - CMSG_LEN(0)) / sizeof *fds, MOST_FDS_AT_ONCE);
        memcpy(fds, received->bytes + at + CMSG_LEN(0), count * sizeof *fds);
        return count;
    }
    return 0;
}
