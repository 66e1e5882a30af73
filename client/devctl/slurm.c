/* `devctl slurm`: the node's gres.conf, the plugin's line that agrees with it, and slurm.conf's. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "client/devctl/new_file.h"
#include "client/devctl/output.h"
#include "client/devctl/verb.h"
#include "proto/model/device_name.h"
#include "proto/wire/address.h"
#include "proto/wire/bounds.h"

#define PLUGIN "/usr/local/lib/spank-devmux.so"
#define PLUGIN_FOLDER "plugstack.conf.d"

enum {
    MAX_GPUS = 64, /* as the plugin has it */
    DEFAULT_SHARDS = 4,
    MAX_LINE = 4094, /* that Slurm reads of plugstack.conf */
};

struct offer {
    struct gpu {
        const Devmux__Device *device;
        const char *file;
    } gpus[MAX_GPUS];
    size_t count;
    uint64_t shards;
};

/* Slurm's files have no quoting, and it expands brackets and commas. */
static bool check_path(const char *path, struct status *status)
{
    return (*path == '/' && !strpbrk(path, " \t\n#,[]\\\"")) ||
           invalid(status, "Slurm needs an absolute path with no spaces or marks, not '%s'", path);
}

static bool offer_device(struct offer *offer, const Devmux__Device *device, const char *file,
                         struct status *status)
{
    struct stat about;
    if (!*file)
        return invalid(status,
                       "%s has no device node, and Slurm needs one; name a character device that "
                       "nothing uses, as in %s=/dev/tty63",
                       device->id, device->id);
    if (!check_path(file, status))
        return false;
    if (stat(file, &about) != 0 || !S_ISCHR(about.st_mode))
        return invalid(status, "%s is not a character device", file);
    for (size_t i = 0; i < offer->count; i++) {
        if (offer->gpus[i].device == device)
            return invalid(status, "%s is named twice", device->id);
        if (strcmp(offer->gpus[i].file, file) == 0)
            return invalid(status, "%s and %s both have %s; give each its own, as DEVICE=FILE",
                           offer->gpus[i].device->id, device->id, file);
    }
    if (offer->count == MAX_GPUS)
        return over_limit(status, "Slurm's plugin takes at most %d devices", MAX_GPUS);
    offer->gpus[offer->count++] = (struct gpu){device, file};
    return true;
}

/* DEVICE[=FILE], where the name may match several. */
static bool offer_operand(struct offer *offer, const Devmux__DeviceList *list, const char *operand,
                          struct status *status)
{
    const char *file = strchr(operand, '=');
    AUTO_FREE char *text = strndup(operand, strcspn(operand, "="));
    struct device_name name;
    if (!text)
        return out_of_memory(status);
    if (!device_name_parse(text, &name, status))
        return false;
    size_t before = offer->count;
    for (size_t i = 0; i < list->n_devices; i++) {
        const Devmux__Device *device = list->devices[i];
        if (device_name_matches(&name, device) &&
            !offer_device(offer, device, file ? file + 1 : device->node_path, status))
            return false;
    }
    return offer->count > before || fail(status, CODE_NOT_FOUND, "no device matches '%s'", text);
}

/* Slurm numbers GPUs in this order if it sorts them, and else in that of gres.conf. */
static int by_file(const void *one, const void *other)
{
    return strverscmp(((const struct gpu *)one)->file, ((const struct gpu *)other)->file);
}

/* A grant numbers its devices from 0, so the vendors' variables could only hide some. */
static void print_gres(FILE *out, const struct offer *offer)
{
    fputs("# Written by devctl slurm, with the plugin's line, which has the same order.\n"
          "AutoDetect=off\n",
          out);
    for (size_t i = 0; i < offer->count; i++)
        fprintf(out, "Name=gpu File=%s Flags=no_gpu_env # %s\n", offer->gpus[i].file,
                offer->gpus[i].device->id);
    for (size_t i = 0; i < offer->count; i++)
        fprintf(out, "Name=shard File=%s Count=%u\n", offer->gpus[i].file, (unsigned)offer->shards);
}

/*
 * By UUID, since ordinals shift when a GPU fails. It is optional, since a required plugin that does
 * not load, as after an upgrade of Slurm, takes the node out of service.
 */
static bool print_plugin(FILE *out, const struct offer *offer, const char *socket,
                         struct status *status)
{
    AUTO_FREE char *devctl = realpath("/proc/self/exe", NULL);
    if (!devctl)
        return fail(status, CODE_INTERNAL, "cannot find devctl's own path: %m");
    if (!check_path(devctl, status) || !check_path(socket, status))
        return false;
    int length = fprintf(out, "optional " PLUGIN " devctl=%s socket=%s shards=%u devices=", devctl,
                         socket, (unsigned)offer->shards);
    for (size_t i = 0; i < offer->count; i++) {
        const Devmux__Device *device = offer->gpus[i].device;
        length += fprintf(out, "%s%s", i ? "," : "",
                          *device->uuid && device->twins <= 1 ? device->uuid : device->id);
    }
    fputc('\n', out);
    return length <= MAX_LINE ||
           over_limit(status, "the plugin's line is longer than %d bytes", MAX_LINE);
}

static void print_slurm_conf(FILE *out, const struct offer *offer)
{
    fprintf(out,
            "SelectType=select/cons_tres\n"
            "GresTypes=gpu,shard\n"
            "ProctrackType=proctrack/cgroup\n"
            "TaskPlugin=task/cgroup\n"
            "PrologFlags=Contain\n"
            "# For this node's line, or before it:\n"
            "NodeName=DEFAULT Gres=gpu:%zu,shard:%zu\n",
            offer->count, offer->count * (size_t)offer->shards);
}

struct texts {
    char *gres, *plugin, *slurm;
};

static void texts_free(struct texts *texts)
{
    free(texts->gres);
    free(texts->plugin);
    free(texts->slurm);
}

static void stream_close(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

static bool compose(const struct offer *offer, const char *socket, struct texts *texts,
                    struct status *status)
{
    size_t sizes[3];
    CLEANUP(stream_close) FILE *gres = open_memstream(&texts->gres, &sizes[0]);
    CLEANUP(stream_close) FILE *plugin = open_memstream(&texts->plugin, &sizes[1]);
    CLEANUP(stream_close) FILE *slurm = open_memstream(&texts->slurm, &sizes[2]);
    if (!gres || !plugin || !slurm)
        return out_of_memory(status);
    print_gres(gres, offer);
    print_slurm_conf(slurm, offer);
    return print_plugin(plugin, offer, socket, status);
}

static bool write_text(const char *folder, const char *name, const char *text,
                       struct status *status)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    NEW_FILE(file);
    return new_file_begin(&file, path, status) &&
           new_file_write(&file, text, strlen(text), status) && new_file_commit(&file, status);
}

static bool write_texts(const char *folder, const struct texts *texts, struct status *status)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" PLUGIN_FOLDER, folder);
    if (mkdir(path, 0755) != 0 && errno != EEXIST)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot make %s: %m", path);
    return write_text(path, "devmux.conf", texts->plugin, status) &&
           write_text(folder, "gres.conf", texts->gres, status);
}

static bool choose(struct invocation *invocation, const Devmux__DeviceList *list,
                   struct offer *offer, struct status *status)
{
    /* Not the name "gpu", which matches each again as an OpenCL device. */
    for (size_t i = 0; !*invocation->operands && i < list->n_devices; i++)
        if (strcmp(list->devices[i]->type, "GPU") == 0 &&
            !offer_device(offer, list->devices[i], list->devices[i]->node_path, status))
            return false;
    for (char **operand = invocation->operands; *operand; operand++)
        if (!offer_operand(offer, list, *operand, status))
            return false;
    qsort(offer->gpus, offer->count, sizeof *offer->gpus, by_file);
    return offer->count ||
           fail(status, CODE_NOT_FOUND, "the daemon has no GPU; name the devices to offer");
}

bool verb_slurm(struct invocation *invocation, struct status *status)
{
    struct offer offer = {.shards = DEFAULT_SHARDS};
    if (invocation->shards &&
        (!parse_count(invocation->shards, MAX_WEIGHT, &offer.shards, status) || !offer.shards))
        return invalid(status, "--shards is from 1 to %d, not '%s'", MAX_WEIGHT,
                       invocation->shards);
    Devmux__Request request = REQUEST(LIST_DEVICES, list_devices, &empty_message);
    ANSWER(answer);
    CLEANUP(texts_free) struct texts texts = {0};
    invocation->administers = true;
    if (!invocation_call(invocation, &request, DEVMUX__REPLY__BODY_DEVICES, &answer, status) ||
        !choose(invocation, answer.reply->devices, &offer, status) ||
        !compose(&offer, invocation->socket ? invocation->socket : default_socket(), &texts,
                 status) ||
        (invocation->output && !write_texts(invocation->output, &texts, status)))
        return false;
    if (invocation->json)
        return json_print(json_pack("{ss ss ss}", "gres_conf", texts.gres, "plugstack_conf",
                                    texts.plugin, "slurm_conf", texts.slurm),
                          status);
    if (!invocation->output)
        printf("# gres.conf\n%s\n# " PLUGIN_FOLDER "/devmux.conf\n%s\n", texts.gres, texts.plugin);
    printf("# slurm.conf\n%s", texts.slurm);
    return true;
}
