/* Reads a job's GRES and its cgroup. Plain logic. */
#include "allocation.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    const char *at;
    unsigned gpus, shards;
    unsigned *held;
};

static bool take(struct reader *reader, const char *word)
{
    bool found = strncmp(reader->at, word, strlen(word)) == 0;
    reader->at += found ? strlen(word) : 0;
    return found;
}

static bool take_number(struct reader *reader, unsigned long *number)
{
    if (!isdigit((unsigned char)*reader->at))
        return false;
    char *end = NULL;
    *number = strtoul(reader->at, &end, 10);
    reader->at = end;
    return true;
}

/* A job that has the whole node may be given both a GPU and its shards. */
static bool hold(struct reader *reader, unsigned long gpu, unsigned long shards)
{
    if (gpu >= reader->gpus || shards > reader->shards)
        return false;
    unsigned sum = reader->held[gpu] + (unsigned)shards;
    reader->held[gpu] = sum < reader->shards ? sum : reader->shards;
    return true;
}

/* As in "0-1,3". Each of these GPUs has `each` shards, and `count` is how many GPUs they are. */
static bool read_indexes(struct reader *reader, unsigned long each, unsigned long *count)
{
    do {
        unsigned long first = 0;
        if (!take_number(reader, &first))
            return false;
        unsigned long last = first;
        if (take(reader, "-") && (!take_number(reader, &last) || last < first))
            return false;
        for (; first <= last; first++, ++*count)
            if (!hold(reader, first, each))
                return false;
    } while (take(reader, ","));
    return true;
}

/* Slurm 22.05 does not say how shards are spread, so those of several GPUs must be all of them. */
static bool read_shards_by_index(struct reader *reader, unsigned long total)
{
    unsigned long each = total < reader->shards ? total : reader->shards;
    unsigned long count = 0;
    return read_indexes(reader, each, &count) && count * each == total;
}

/* Later releases give what the job has of each GPU, and what that GPU has: "0/4,2/4". */
static bool read_fractions(struct reader *reader)
{
    unsigned long gpu = 0;
    do {
        unsigned long part = 0;
        unsigned long whole = 0;
        if (!take_number(reader, &part) || !take(reader, "/") || !take_number(reader, &whole) ||
            whole != reader->shards || !hold(reader, gpu++, part))
            return false;
    } while (take(reader, ","));
    return true;
}

/* NAME[:TYPE]:COUNT(WHICH), where WHICH may have commas of its own. */
static bool read_entry(struct reader *reader)
{
    const char *open = strchr(reader->at, '(');
    const char *close = open ? strchr(open, ')') : NULL;
    if (!close)
        return false;
    bool is_gpu = take(reader, "gpu:");
    bool is_shard = !is_gpu && take(reader, "shard:");
    if (!is_gpu && !is_shard)
        return reader->at = close + 1, true;

    for (reader->at = open; reader->at[-1] != ':';)
        reader->at--;
    unsigned long total = 0;
    unsigned long count = 0;
    if (!take_number(reader, &total) || !take(reader, "("))
        return false;
    if (!take(reader, "IDX:"))
        return is_shard && read_fractions(reader) && take(reader, ")");
    return (is_shard ? read_shards_by_index(reader, total)
                     : read_indexes(reader, reader->shards, &count) && count == total) &&
           take(reader, ")");
}

bool allocation_read(const char *gres, unsigned gpus, unsigned shards, unsigned held[MAX_GPUS])
{
    memset(held, 0, MAX_GPUS * sizeof *held);
    struct reader reader = {gres, gpus, shards, held};
    if (!*gres)
        return true;
    do {
        if (!read_entry(&reader))
            return false;
    } while (take(&reader, ","));
    return !*reader.at;
}

/*
 * A job's cgroup is a child of the scope that Slurm gets from systemd, and what it is called varies
 * with the release. A step that Slurm does not track by cgroup waits in a child with no children.
 */
bool allocation_cut_cgroup(char *path)
{
    static const char scope[] = "slurmstepd.scope/";
    char *found = strstr(path, scope);
    char *end = found ? strchr(found + strlen(scope), '/') : NULL;
    if (end)
        *end = '\0';
    return end != NULL;
}

void allocation_spare_epilog(char *job, size_t size, const char *own)
{
    size_t length = strlen(job);
    if (strncmp(own, job, length) == 0 && own[length] == '/')
        snprintf(job + length, size - length, "/devmux");
}
