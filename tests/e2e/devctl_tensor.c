/* `devctl tensor`: files into named tensors, and back. */
#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/formats/wire_fields.h"
#include "tests/e2e/workload.h"
#include "tests/harness/tensor_samples.h"

#define TWO_DEVICES ONLY_MOCK "devices = 2\n"
#define TENSOR(...) DEVCTL("tensor", __VA_ARGS__)
#define SHELL(script, ...) process_run(ARGV("sh", "-c", script, built("bin/devctl"), __VA_ARGS__))

/* One int16 matrix, [[0, 1, 2], [3, 4, 5]]. */
#define MATRIX_HEADER "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }"
#define MATRIX (content_protos[0])

static void check_quiet(struct outcome outcome)
{
    ck_assert_msg(outcome.status == 0 && !*outcome.err && !*outcome.out, "status %d: %s%s",
                  outcome.status, outcome.err, outcome.out);
}

static void check_refused(struct outcome outcome, int status, const char *why)
{
    ck_assert_contains(outcome.err, why);
    ck_assert_int_eq(outcome.status, status);
    ck_assert_str_eq(outcome.out, "");
}

static char *file_of(const char *name, struct span bytes)
{
    return scratch_file(name, bytes.data, bytes.size);
}

/* As NumPy pads it. */
static struct span matrix_npy(void)
{
    return npy_sample(1, text_of("%-117s", MATRIX_HEADER), from_hex(MATRIX.elements));
}

static void check_file(const char *path, struct span wanted)
{
    struct stat about;
    ck_assert(stat(path, &about) == 0);
    ck_assert_uint_eq(about.st_size, wanted.size);
    ck_assert(memcmp(file_text(path), wanted.data, wanted.size) == 0);
}

static void check_get(const char *name, const char *file_name, struct span wanted)
{
    const char *path = scratch_path(file_name);
    check_quiet(TENSOR("get", name, path));
    check_file(path, wanted);
}

static json_t *tensors_in(const json_t *root)
{
    json_t *tensors = json_object_get(root, "tensors");
    ck_assert(json_is_array(tensors));
    return tensors;
}

#define TENSORS(...) tensors_in(DEVCTL_JSON("tensor", __VA_ARGS__))

TEST(every_form_of_a_matrix_gives_the_same_tensor)
{
    daemon_start(ONLY_MOCK);
    const char *const files[] = {
        file_of("v1.npy", matrix_npy()),
        file_of("npy-by-its-magic.pb", npy_sample(2, MATRIX_HEADER, from_hex(MATRIX.elements))),
        file_of("fortran.npy",
                npy_sample(3, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}",
                           from_hex("0000 0003 0001 0004 0002 0005"))),
        file_of("content.pb", from_hex(MATRIX.proto)),
        file_of("listed", from_hex("0805 12081202080212020803 3a06000102030405")),
    };
    for (size_t i = 0; i < LENGTH(files); i++) {
        check_quiet(TENSOR("put", "m", files[i]));
        check_get("m", "out.npy", matrix_npy());
        check_quiet(TENSOR("rm", "m"));
        check_quiet(SHELL("cat \"$1\" | \"$0\" tensor put m /dev/stdin", files[i]));
        check_get("m", "out.pb", from_hex(MATRIX.proto));
        check_quiet(TENSOR("rm", "m"));
    }
}

TEST(scalars_and_empty_tensors_pass_through_both_formats)
{
    daemon_start(ONLY_MOCK);
    for (const struct proto_sample *sample = content_protos; sample->proto; sample++) {
        const char *path = scratch_path("between.npy");
        check_quiet(TENSOR("put", "first", file_of("in.pb", from_hex(sample->proto))));
        check_quiet(TENSOR("get", "first", path));
        check_quiet(TENSOR("put", "second", path));
        check_get("second", "out.pb", from_hex(sample->proto));
        check_quiet(TENSOR("rm", "first"));
        check_quiet(TENSOR("rm", "second"));
    }
}

TEST(a_job_finds_what_was_put_and_cannot_write_it_once_sealed)
{
    daemon_start(TWO_DEVICES);
    check_quiet(TENSOR("put", "w", file_of("w.npy", matrix_npy()), "--device", "MOCK:1", "--group",
                       "serve", "--container", "model", "--seal"));
    devmux_tensor *tensor = NULL;
    int16_t values[6];
    ck_ok(devmux_resource_lookup(open_device_with("mock:1", 0, "serve"), "model", "w", &tensor));
    ck_ok(devmux_tensor_read(tensor, values, sizeof values));
    ck_assert_str_eq(to_hex(values, sizeof values), MATRIX.elements);
    ck_assert_int_ne(devmux_tensor_write(tensor, values, sizeof values), DEVMUX_OK);

    setenv("DEVMUX_DEVICE", "mock:1", true);
    setenv("DEVMUX_GROUP", "serve", true);
    ck_assert_str_eq(TENSOR("list").out, "DEVICE  CONTAINER  NAME  DTYPE  SHAPE  SIZE  SEALED\n"
                                         "mock:1  model      w     int16  [2,3]  12 B  yes\n");
    AUTO_FREE char *json = json_dumps(TENSORS("list"), 0);
    ck_assert_str_eq(json, "[{\"device\": \"mock:1\", \"container\": \"model\", \"name\": \"w\", "
                           "\"dtype\": \"int16\", "
                           "\"shape\": [2, 3], \"bytes\": 12, \"sealed\": true}]");
    ck_assert_uint_eq(json_array_size(TENSORS("list", "--container", "other")), 0);
    ck_assert_uint_eq(json_array_size(TENSORS("list", "--group", "other")), 0);
    ck_assert_uint_eq(json_array_size(TENSORS("list", "--device", "mock:0")), 0);
    check_refused(TENSOR("rm", "w"), 3, "no tensor 'w' on mock:1");
    check_quiet(TENSOR("rm", "w", "--container", "model"));
    ck_assert_str_eq(TENSOR("list").out, "No tensors on mock:1.\n");
}

TEST(put_and_get_agree_on_the_device_whatever_its_load)
{
    daemon_start(TWO_DEVICES);
    open_device("mock:0");
    check_quiet(TENSOR("put", "m", file_of("m.npy", matrix_npy())));
    ck_assert_str_eq(text_in(DEVCTL_JSON("tensor", "list"), "device"), "mock:0");
    setenv("DEVMUX_DEVICE", "/device:MOCK:*", true);
    check_get("m", "out.npy", matrix_npy());
}

TEST(a_list_without_a_device_covers_every_device)
{
    daemon_start(TWO_DEVICES);
    ck_assert_str_eq(TENSOR("list").out, "No tensors on any device.\n");
    const char *file = file_of("m.npy", matrix_npy());
    check_quiet(TENSOR("put", "_orig_mod.weight", file, "--container", "my_model"));
    check_quiet(TENSOR("put", "second", file, "--device", "mock:1"));
    json_t *tensors = TENSORS("list");
    ck_assert_uint_eq(json_array_size(tensors), 2);
    ck_assert_str_eq(text_in(entry_with(tensors, "device", "mock:0"), "name"), "_orig_mod.weight");
    ck_assert_str_eq(text_in(entry_with(tensors, "device", "mock:1"), "name"), "second");
}

TEST(only_put_starts_an_executor)
{
    daemon_start(ONLY_MOCK);
    ck_assert_uint_eq(json_array_size(TENSORS("list")), 0);
    check_refused(TENSOR("get", "m", scratch_path("m.npy")), 3, "no tensor 'm' on mock:0");
    check_refused(TENSOR("rm", "m"), 3, "no tensor 'm' on mock:0");
    check_refused(TENSOR("list", "--device", "mock:9"), 3, "the node has mock:0");
    check_refused(TENSOR("put", "m", file_of("bad.pb", from_hex("0807"))), 2, "string");
    ck_assert_int_eq(device_number("mock:0", "executors"), 0);
}

TEST(a_failed_put_stores_nothing_and_keeps_what_was_there)
{
    daemon_start(ONLY_MOCK);
    const struct span whole = matrix_npy();
    const char *cut = file_of("cut.npy", (struct span){whole.data, whole.size - 1});
    const char *scalar = file_of("scalar.pb", from_hex("0801"));
    check_quiet(TENSOR("put", "m", file_of("m.npy", whole)));
    check_refused(TENSOR("put", "m", scalar), 1, "'m' already exists on mock:0");
    check_refused(TENSOR("put", "a\nb", scalar), 2, "printable");
    check_refused(TENSOR("put", "x", cut), 2, "cut.npy: it is truncated");
    check_refused(SHELL("cat \"$1\" | \"$0\" tensor put x /dev/stdin", cut), 2,
                  "takes 12 bytes, and it has 11");
    check_refused(TENSOR("put", "x", file_of("head.npy", (struct span){whole.data, 40})), 2,
                  "header is cut short");
    check_refused(TENSOR("put", "x", file_of("cut.pb", from_hex("0801 220400"))), 2, "cut short");
    check_refused(TENSOR("put", "x", file_of("proto.npy", from_hex("0801"))), 2, "as a .npy file");
    check_refused(TENSOR("put", "x", file_of("empty.pb", from_hex(""))), 2, "it is empty");
    check_refused(TENSOR("put", "x", scratch_path("absent.npy")), 1, "No such file");
    check_refused(TENSOR("put", "x", "/"), 1, "is a folder");
    check_refused(TENSOR("put", "x", file_of("huge.pb", from_hex("0801 1209 120708808080808020"))),
                  6, "OOM when allocating tensor of shape [1099511627776] and type float32");
    ck_assert_uint_eq(json_array_size(TENSORS("list")), 1);
    check_get("m", "out.npy", whole);
}

static int files_in(const char *folder)
{
    int count = 0;
    DIR *listing = opendir(folder);
    ck_assert_ptr_nonnull(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count - 2;
}

TEST(get_replaces_a_file_whole_or_not_at_all)
{
    daemon_start(ONLY_MOCK);
    const char *folder = scratch_path("folder");
    const char *path = text_of("%s/out.npy", folder);
    const char *link = scratch_path("link.npy");
    ck_assert(mkdir(folder, 0700) == 0 && symlink(path, link) == 0);
    check_quiet(TENSOR("put", "m", file_of("m.npy", matrix_npy())));
    check_quiet(TENSOR("put", "brain", file_of("brain.pb", from_hex("080e"))));
    check_quiet(TENSOR("put", "large", file_of("large.pb", from_hex("0801 1207 12050880808003"))));
    check_quiet(TENSOR("get", "m", path));

    check_refused(TENSOR("get", "brain", path), 2, ".npy has no bfloat16; use a .pb file");
    check_refused(TENSOR("get", "absent", path), 3, "absent");
    /* The limit also holds for shared memory, so it leaves room for the staging area. */
    check_refused(SHELL("ulimit -f 20000; \"$0\" tensor get large \"$1\"", path), 1,
                  "File too large");
    check_refused(TENSOR("get", "m", text_of("%s/out.txt", folder)), 2, "end in .npy or .pb");
    check_refused(TENSOR("get", "m", text_of("%s/no/out.pb", folder)), 1, "No such file");
    check_file(path, matrix_npy());

    struct stat about;
    ck_assert(chmod(path, 0640) == 0);
    check_quiet(TENSOR("get", "large", link));
    ck_assert(stat(path, &about) == 0 && about.st_size == 128 + 24 * MIB);
    ck_assert_uint_eq(about.st_mode & ACCESSPERMS, 0640);
    ck_assert_int_eq(files_in(folder), 1);
}

/* Of any devctl so far. The daemon is not counted while it runs. */
static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_maxrss;
}

TEST(a_large_tensor_streams_through_little_memory)
{
    daemon_start(ONLY_MOCK);
    const char *npy = scratch_path("large.npy"), *proto = scratch_path("large.pb");
    const char *again = scratch_path("again.npy");
    /* 96 MiB of int32: 1, 2, 3, 3, ... */
    check_quiet(
        TENSOR("put", "a", file_of("a.pb", from_hex("0803 12071205088080800c 3a03010203"))));
    long before = peak_kib();
    check_quiet(TENSOR("get", "a", npy));
    check_quiet(TENSOR("put", "b", npy));
    check_quiet(TENSOR("get", "b", proto));
    check_quiet(TENSOR("put", "c", proto));
    check_quiet(TENSOR("get", "c", again));
    ck_assert_int_lt(peak_kib() - before, 48 << 10);
    check_quiet(process_run(ARGV("cmp", npy, again)));
    ck_assert_int_eq(number_in(entry_with(TENSORS("list"), "name", "c"), "bytes"), 96 * MIB);
    ck_assert(unlink(npy) == 0 && unlink(proto) == 0 && unlink(again) == 0);
}

TEST(a_wrong_tensor_command_line_is_explained)
{
    check_refused(DEVCTL("tensor"), 2, "devctl tensor takes one of put, get, load, save, list, rm");
    check_refused(TENSOR("dance"), 2, "devctl tensor takes one of put, get, load, save, list, rm");
    check_refused(TENSOR("put", "m"), 2, "usage: devctl tensor put NAME FILE");
    check_refused(TENSOR("rm", "m", "--seal"), 2, "devctl tensor rm takes no --seal");
    check_refused(DEVCTL("ps", "--device", "mock:0"), 2, "devctl ps takes no --device");
}
