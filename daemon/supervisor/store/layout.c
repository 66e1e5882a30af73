/* Reading what the kernel has left in a journal's header. The supervisor's loop. */
#include "daemon/supervisor/store/layout.h"

#include <sys/param.h>

void transfer_from_call(struct transfer *transfer, const struct journal_call *call)
{
    const struct msghdr *header = &call->call.msg_hdr;
    transfer->bytes = call->bytes;
    transfer->size = call->is_send ? call->call.msg_len : MIN(call->call.msg_len, TRANSFER_BYTES);
    transfer->lost_fds = !call->is_send && (header->msg_flags & MSG_CTRUNC);
    transfer->fd_count =
        call->is_send ? 0 : rights_get(&call->control, header->msg_controllen, transfer->fds);
}
