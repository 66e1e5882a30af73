/* `devctl slurm`. tests/node gives its files to a real Slurm. */
#include <sys/stat.h>

#include "tests/e2e/workload.h"

#define MOCKS \
    MOCK_KERNELS "devices = 2\ndevice_node = /dev/zero\n[mock:1]\ndevice_node = /dev/full\n"
#define MOCK_UUID "6d6f636b-0000-0000-0000-00000000000"

TEST(slurm_s_files_list_the_devices_in_the_order_of_their_nodes)
{
    struct daemon daemon = daemon_start(MOCKS);
    const char *folder = scratch_path("slurm");
    ck_assert_int_eq(mkdir(folder, 0700), 0);
    struct outcome outcome = DEVCTL("slurm", "mock", "--shards", "3", "-o", folder);
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    ck_assert_contains(outcome.out, " Gres=gpu:2,shard:6\n");
    const char *gres = file_text(text_of("%s/gres.conf", folder));
    ck_assert_contains(gres, "Name=gpu File=/dev/full Flags=no_gpu_env # mock:1\n"
                             "Name=gpu File=/dev/zero Flags=no_gpu_env # mock:0\n"
                             "Name=shard File=/dev/full Count=3\n"
                             "Name=shard File=/dev/zero Count=3\n");
    const char *plugin = file_text(text_of("%s/plugstack.conf.d/devmux.conf", folder));
    ck_assert_contains(plugin, text_of("/devctl socket=%s shards=3 devices=%s1,%s0\n",
                                       daemon.socket, MOCK_UUID, MOCK_UUID));

    const char *printed = DEVCTL("slurm", "mock", "--shards", "3").out;
    ck_assert_contains(printed, gres);
    ck_assert_contains(printed, plugin);
    ck_assert_str_eq(text_in(DEVCTL_JSON("slurm", "mock", "--shards", "3"), "gres_conf"), gres);
}

TEST(slurm_gets_no_files_that_it_would_misread)
{
    daemon_start(MOCK_KERNELS "devices = 2\n");
    const char *cases[][3] = {
        {"--json", "--shards=4", "the daemon has no GPU"},
        {"mock:0", "--shards=4", "mock:0 has no device node"},
        {"mock=/dev/zero", "--shards=4", "mock:0 and mock:1 both have /dev/zero"},
        {"mock:0=/dev/zero", "mock:0=/dev/full", "mock:0 is named twice"},
        {"mock:0=/etc/passwd", "--shards=4", "not a character device"},
        {"mock:0=/dev/tty[0-1]", "--shards=4", "no spaces or marks"},
        {"mock:2=/dev/zero", "--shards=4", "no device matches 'mock:2'"},
        {"mock:0=/dev/zero", "--shards=0", "--shards is from 1 to 10000"},
        {"mock:0=/dev/zero", "--output=/proc/absent", "cannot make /proc/absent/"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct outcome outcome = DEVCTL("slurm", cases[i][0], cases[i][1]);
        ck_assert(outcome.status != 0 && !*outcome.out);
        ck_assert_contains(outcome.err, cases[i][2]);
    }
}
