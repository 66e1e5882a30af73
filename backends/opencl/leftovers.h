/*
 * What PoCL's compiler leaves in a process that has built a program or generated a kernel's code:
 * freed heap, and some 60 MiB of LLVM's and Clang's own code, which running kernels does not need.
 */
#pragma once

/*
 * Any thread, even beside a build, but it may take milliseconds. The heap goes back to the system.
 * The code is only unmapped: it stays in the page cache until Linux needs the room, and the next
 * build faults it in again.
 */
void leftovers_give_back(void);
