/* Where a loadable plugin's folder has its library, which executors load and spares depend on. */
#pragma once

#include <limits.h>
#include <stdio.h>

static inline void plugin_library_path(char path[PATH_MAX], const char *folder,
                                       const char *platform)
{
    snprintf(path, PATH_MAX, "%s/%s.so", folder, platform);
}
