/*
 * What Slurm has given a job on this node, read from Slurm's own descriptions. Plain logic.
 *
 * This folder is installed as source, and compiled against the node's Slurm, which loads no plugin
 * that was built for another release. So it includes nothing else of devmux.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_GPUS = 64,
    MAX_SHARDS = 10000, /* of one GPU, since a job's shards are its weight */
};

/* The plugin's own names must not meet Slurm's. */
#pragma GCC visibility push(hidden)

/*
 * Fills `held` with the job's shards of each GPU, in the order of gres.conf. A whole GPU counts as
 * all its `shards`. `gres` is what `scontrol show job --details` has after GRES= for this node.
 * False if it cannot be read, or does not fit that many GPUs and shards.
 */
bool allocation_read(const char *gres, unsigned gpus, unsigned shards, unsigned held[MAX_GPUS]);

/* Cuts the path of a step's cgroup down to its job's. False if it is in no job's. */
bool allocation_cut_cgroup(char *path);

/*
 * With PrologFlags=RunInJob, the epilog's `own` cgroup is within its job's, which Slurm removes
 * afterwards. This then narrows `job` to the executors' part, so that the epilog does not kill
 * itself.
 */
void allocation_spare_epilog(char *job, size_t size, const char *own);

#pragma GCC visibility pop
