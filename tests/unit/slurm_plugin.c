/* The parts of Slurm's plugin that need no Slurm. tests/node runs the whole of it. */
#include "systemd/slurm/allocation.h"
#include "systemd/slurm/command.h"
#include "tests/unit/expect.h"

/* On a node with four GPUs of eight shards. */
static const char *shards_in(const char *gres)
{
    unsigned held[MAX_GPUS];
    if (!allocation_read(gres, 4, 8, held))
        return "refused";
    return text_of("%u %u %u %u", held[0], held[1], held[2], held[3]);
}

TEST(a_slurm_job_holds_its_shards_and_all_those_of_its_whole_gpus)
{
    const char *cases[][2] = {
        {"", "0 0 0 0"},
        {"shard:3(IDX:2)", "0 0 3 0"},
        {"shard:a100:8(IDX:0)", "8 0 0 0"},
        {"shard:16(IDX:1,3)", "0 8 0 8"},
        {"shard:3(0/8,3/8,0/8,0/8)", "0 3 0 0"},
        {"shard:h100:11(8/8,0/8,3/8,0/8),nic:1(IDX:0)", "8 0 3 0"},
        {"gpu:3(IDX:0-1,3)", "8 8 0 8"},
        {"gpu:1g.5gb:1(IDX:0),gpu:2080:1(IDX:2)", "8 0 8 0"},
        {"gpu:4(IDX:0-3),shard:32(IDX:0-3)", "8 8 8 8"},
        {"nic:2(IDX:0,9),bandwidth(CNT:4),gpu:1(IDX:1)", "0 8 0 0"},
        {"gpumem:2(IDX:0-1),mps:50(IDX:0)", "0 0 0 0"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        ck_assert_str_eq(shards_in(cases[i][0]), cases[i][1]);
}

TEST(slurm_gres_that_do_not_fit_the_node_are_refused_and_not_guessed_at)
{
    const char *cases[] = {
        "gpu:1(IDX:4)",     "gpu:2(IDX:0)",     "gpu:1(IDX:0-99999999999999999999)",
        "gpu:0(IDX:1-0)",   "gpu:1(IDX:)",      "gpu:(IDX:0)",
        "gpu:1(1/8)",       "gpu:1(IDX:0",      "gpu:1(IDX:0),",
        "gpu:1(IDX:0)x",    "shard:9(IDX:0)",   "shard:4(IDX:0-1)",
        "shard:1(1/4,0/4)", "shard:9(9/8,0/8)", "shard:1(0/8,0/8,0/8,0/8,1/8)",
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        ck_assert_msg(strcmp(shards_in(cases[i]), "refused") == 0, "%s", cases[i]);
}

static const char *job_cgroup(const char *step)
{
    char *path = text_of("%s", step);
    return allocation_cut_cgroup(path) ? path : "none";
}

TEST(a_slurm_job_s_cgroup_is_found_whatever_it_is_called)
{
    ck_assert_str_eq(job_cgroup("/system.slice/slurmstepd.scope/job_7/step_0/slurm"),
                     "/system.slice/slurmstepd.scope/job_7");
    ck_assert_str_eq(job_cgroup("/a.slice/n1_slurmstepd.scope/s5K1KKYAYG5D00/step_batch/slurm"),
                     "/a.slice/n1_slurmstepd.scope/s5K1KKYAYG5D00");
    ck_assert_str_eq(job_cgroup("/system.slice/slurmstepd.scope/system"), "none");
    ck_assert_str_eq(job_cgroup("/docker-1.scope/system.slice/slurmd.service"), "none");
    ck_assert_str_eq(job_cgroup("/"), "none");
}

TEST(an_epilog_that_slurm_runs_inside_the_job_ends_only_the_executors)
{
    const char *cases[][2] = {
        {"/system.slice/slurmd.service", "/scope/job_7"},
        {"/scope/job_70/step_extern/slurm", "/scope/job_7"},
        {"/scope/job_7/step_extern/slurm", "/scope/job_7/devmux"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char doomed[64] = "/scope/job_7";
        allocation_spare_epilog(doomed, sizeof doomed, cases[i][0]);
        ck_assert_str_eq(doomed, cases[i][1]);
    }
}

static const char *outcome_of(const char *program, const char *script, unsigned seconds)
{
    struct failure reason = {""};
    int code = command_run((const char *[]){program, "-c", script, NULL}, seconds, &reason);
    return text_of("%d %s", code, reason.text);
}

TEST(a_command_of_the_slurm_plugin_that_fails_gives_a_reason)
{
    ck_assert_str_eq(outcome_of("/bin/sh", "echo fine", 60), "0 ");
    ck_assert_str_eq(outcome_of("/bin/sh", "echo no >&2; seq 99999; exit 3", 60), "3 no");
    ck_assert_str_eq(outcome_of("/bin/sh", "kill -9 $$", 60),
                     "-1 /bin/sh failed, and said nothing");
    ck_assert_str_eq(outcome_of("/bin/sh", "exec sleep 99", 1),
                     "-1 /bin/sh has not answered in 1 s");
    ck_assert_str_eq(outcome_of("/absent", "", 60),
                     "-1 cannot run /absent: No such file or directory");
}
