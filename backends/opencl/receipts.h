/*
 * OpenCL cannot ask whether a program is in PoCL's cache. So each build leaves an empty file there,
 * which is removed and ages with the rest. One that is wrong costs only time or memory.
 */
#pragma once

#include "proto/wire/message.h"

/* Both are from malloc. The folder is NULL if PoCL keeps no cache. */
char *receipts_folder(void);
char *receipt_path(const char *folder, const Devmux__Device *info, const Devmux__Source *source);

/* Whether it exists. If so, it counts as just used. */
bool receipt_renew(const char *path);
void receipt_write(const char *folder, const char *path);
