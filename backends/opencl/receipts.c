/* Notes of what is in PoCL's cache. Any thread. */
#include "backends/opencl/receipts.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>

#include "proto/base/heap.h"

static char *join(const char *first, const char *second)
{
    char *path = NULL;
    return must(asprintf(&path, "%s/%s", first, second) < 0 ? NULL : path);
}

char *receipts_folder(void)
{
    static const struct {
        const char *variable, *folder;
    } places[] = {{"POCL_CACHE_DIR", "devmux"},
                  {"XDG_CACHE_HOME", "pocl/kcache/devmux"},
                  {"HOME", ".cache/pocl/kcache/devmux"}};
    const char *is_on = getenv("POCL_KERNEL_CACHE");
    if ((is_on && *is_on != '1') || sodium_init() < 0)
        return NULL;
    for (size_t i = 0; i < LENGTH(places); i++) {
        const char *start = getenv(places[i].variable);
        if (start && *start)
            return join(start, places[i].folder);
    }
    return copy_text(P_tmpdir "/pocl/kcache/devmux");
}

char *receipt_path(const char *folder, const Devmux__Device *info, const Devmux__Source *source)
{
    AUTO_FREE char *driver = join(info->name, info->driver);
    AUTO_FREE uint8_t *packed = NEW_ARRAY(uint8_t, devmux__source__get_packed_size(source) + 1);
    uint8_t digest[crypto_generichash_BYTES_MIN];
    char name[2 * sizeof digest + 1];
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof digest);
    crypto_generichash_update(&state, (uint8_t *)driver, strlen(driver) + 1);
    crypto_generichash_update(&state, packed, devmux__source__pack(source, packed));
    crypto_generichash_final(&state, digest, sizeof digest);
    return join(folder, sodium_bin2hex(name, sizeof name, digest, sizeof digest));
}

bool receipt_renew(const char *path)
{
    return utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW) == 0;
}

void receipt_write(const char *folder, const char *path)
{
    mkdir(folder, 0700);
    int fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
}
