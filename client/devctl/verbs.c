/* The table of verbs. A new one takes a row here, and in verb.h a function and its options. */
#include "client/devctl/verb.h"
#include "proto/wire/bounds.h"

/* clang-format off */
const struct verb_option common_options[] = {
    {"json", NULL, FIELD(json), "print JSON, for scripts"},
    {"socket", "PATH", FIELD(socket), "default: $DEVMUX_SOCKET, else " SYSTEM_SOCKET},
    {"version", NULL, FIELD(version), "print the release"},
    {"help", NULL, FIELD(help), "print this", 'h'},
    {0},
};

#define MODEL_OPTIONS \
    {"device", "DEVICE", FIELD(device), "default: $DEVMUX_DEVICE, else the first listed"}, \
    {"group", "NAME", FIELD(group), "the jobs that share it; default: $DEVMUX_GROUP"}

#define RESOURCE_OPTIONS MODEL_OPTIONS, \
    {"container", "NAME", FIELD(container), "default: localhost, or for list every container"}

const struct verb verbs[] = {
    {"list", "", verb_list, "list the devices and absent platforms (the default)",
     .details = "BUSY is of the last second. USED is held by devmux, and OUTSIDE by other\n"
                "processes. ECC counts uncorrected errors. An unknown value shows as '-'.",
     .examples = "devctl\n"
                 "devctl list --json"},

    {"show", "DEVICE", verb_show, "describe one device",
     .details = "DEVICE is a kind (gpu, cpu, cuda, opencl), an id, a TensorFlow name, a UUID or a\n"
                "PCI address. Of several matches it shows the first.",
     .examples = "devctl show cuda:0\n"
                 "devctl show GPU:1 --json"},

    {"topo", "", verb_topo, "show NUMA nodes, buses and peers as a matrix",
     .examples = "devctl topo"},

    {"ps", "", verb_ps, "list the jobs on each device",
     .details = "An administrator sees all jobs. Any other user sees their own, and the sums of\n"
                "the others'. BUSY is the job's own share of the last second. RELEASE is its\n"
                "executor's, which is outdated if the daemon has been upgraded since it began.",
     .examples = "devctl ps\n"
                 "devctl ps --json",
     .options = OPTIONS(
         {"long", NULL, FIELD(in_full), "more columns, whole cgroups and command lines", 'l'})},

    {"top", "", verb_top, "watch devices and jobs, with bars",
     .details = "q quits, and the arrow keys scroll. With --count, or without a terminal, it\n"
                "prints tables instead, and with --json an object on each line.",
     .examples = "devctl top\n"
                 "devctl top --json --interval 10s",
     .options = OPTIONS(
         {"interval", "TIME", FIELD(interval), "between updates; default: 1s"},
         {"count", "N", FIELD(count), "stop after this many", 'n'})},

    {"events", "", verb_events, "follow attaches, exits, faults and refusals",
     .details = "An administrator sees those of all jobs, and any other user their own. With\n"
                "--json it prints an object on each line.",
     .examples = "devctl events\n"
                 "devctl events --once --json",
     .options = OPTIONS(
         {"last", "N", FIELD(last), "begin with past ones; default: 10, at most 1024"},
         {"once", NULL, FIELD(once), "print past ones, by default all, and stop"})},

    {"health", "[DEVICE]", verb_health, "run a copy and a kernel on each device",
     .details = "The exit status is 7 if a device fails or there is none. One that is full,\n"
                "draining or not allowed is skipped; if all are, the status is 6 or 5.",
     .examples = "devctl health\n"
                 "devctl health cuda:0 --timeout 10s --json",
     .options = OPTIONS({"timeout", "TIME", FIELD(timeout), "for each device; default: 30s"})},

    {"trace", "[-- COMMAND...]", verb_trace, "record a timeline that Perfetto opens",
     .details = "It records all jobs that you may see, until Ctrl-C, the duration or the\n"
                "command's end. Each stream has a track for time running and one for time queued.",
     .examples = "devctl trace -o node.json --duration 5s\n"
                 "devctl trace -o train.json -- ./train",
     .options = OPTIONS(
         {"output", "FILE", FIELD(output), "where to write it; required", 'o'},
         {"duration", "TIME", FIELD(duration), "stop after this long"},
         {"device", "DEVICE", FIELD(device), "record only those that this name matches"})},

    {"metrics", "", verb_metrics, "print or serve metrics for Prometheus",
     .details = "It needs no privilege. With --listen it serves /metrics until SIGTERM, and says\n"
                "devmux_up 0 while there is no daemon.",
     .examples = "devctl metrics\n"
                 "devctl metrics --listen 127.0.0.1:9494",
     .options = OPTIONS(
         {"listen", "ADDRESS", FIELD(listen), "HOST:PORT, or :PORT for every address"})},

    {"exec", "-- COMMAND...", verb_exec, "run a job, OpenCL program or PyTorch script, with limits",
     .examples = "devctl exec --device GPU:1 -- ./serve\n"
                 "devctl exec -- clpeak\n"
                 "devctl exec --reserve 40% --wait -- python train.py\n"
                 "devctl exec --priority low --memory 8GiB -- python train.py",
     .options = OPTIONS(
         {"name", "TEXT", FIELD(name), "what ps, top, the log and the metrics call it"},
         {"device", "DEVICE", FIELD(device), "what it gets when it names no device"},
         {"priority", "CLASS", FIELD(priority), "high, normal or low"},
         {"weight", "N", FIELD(weight), "its share within its class"},
         {"device-time", "N%", FIELD(device_time), "a cap on its share"},
         {"memory", "SIZE", FIELD(memory), "a quota, which it sees as the device's size"},
         {"reserve", "SIZE", FIELD(reserve), "memory that no neighbour can take: 8GiB, or 25%"},
         {"wait", NULL, FIELD(waits), "with --reserve: queue until there is room"},
         {"group", "NAME", FIELD(group), "share an executor only with this group's jobs"},
         {"private", NULL, FIELD(is_private), "give it an executor of its own"},
         {"no-torch", NULL, FIELD(without_torch), "leave PyTorch's \"cuda\" alone, with no limits"})},

    {"set", "PID", verb_set, "change a running job's priority or weight",
     .details = "A user may change their own jobs, within the policy. An administrator may change\n"
                "anyone's, also beyond it, and the user cannot undo that.",
     .examples = "devctl set 4242 --priority low\n"
                 "devctl set 4242 --weight 4",
     .options = OPTIONS(
         {"priority", "CLASS", FIELD(priority), "high, normal or low"},
         {"weight", "N", FIELD(weight), "its share within its class"})},

    {"kill", "PID", verb_kill, "end a job's use of the daemon, and not its process",
     .details = "The job's calls fail and its memory is freed. A kernel that runs is left to end.\n"
                "For a job that ps shows as ending, it ends that kernel with its executor: other\n"
                "jobs in it lose the device, and named tensors stay.\n"
                "A user may end their own jobs, and an administrator anyone's.",
     .examples = "devctl kill 4242"},

    {"suspend", "PID", verb_suspend, "move a job's tensors to the host, and pause it",
     .details = "It returns when the device's memory is free. The job's commands wait until devctl\n"
                "wake. A user may suspend their own jobs, and an administrator anyone's.",
     .examples = "devctl suspend 4242"},

    {"wake", "PID", verb_wake, "bring a suspended job's tensors back",
     .details = "On a full device it waits for the job's turn. Only an administrator can wake a job\n"
                "that an administrator has suspended.",
     .examples = "devctl wake 4242"},

    {"reset", "DEVICE", verb_reset, "end a device's executors; never reset the hardware",
     .details = "For administrators. The device's named tensors are discarded, and those of other\n"
                "devices on its hardware stay. While jobs are attached it refuses, with exit\n"
                "status 6.",
     .examples = "devctl reset cuda:0\n"
                 "devctl reset cuda:0 --force",
     .options = OPTIONS({"force", NULL, FIELD(force), "even while jobs are attached"})},

    {"drain", "[DEVICE]", verb_drain, "take the node, or some devices, out of service",
     .details = "For administrators. New jobs are refused. Those that are attached are told their\n"
                "deadline, work on until then, and then lose the device. Named tensors stay.",
     .examples = "devctl drain\n"
                 "devctl drain cuda:3 --grace 30s\n"
                 "devctl drain --grace none --wait",
     .options = OPTIONS(
         {"grace", "TIME", FIELD(grace), "until the deadline, or none; default: 10min"},
         {"wait", NULL, FIELD(waits), "return only when the last job has left"})},

    {"resume", "[DEVICE]", verb_resume, "undo a drain, and lift its deadline",
     .details = "For administrators. Without a DEVICE it resumes the node and every device.",
     .examples = "devctl resume"},

    {"upgrade", "", verb_upgrade, "hand over to the program now at the daemon's path",
     .details = "For administrators. Jobs go on in their executors, and new jobs get new ones. It\n"
                "returns when the new program serves. If that cannot take over, the old one goes\n"
                "on, and this says why.",
     .examples = "devctl upgrade"},

    {"grant add", "", verb_grant_add, "give a cgroup's processes devices and limits",
     .details = "For administrators. The processes share the limits, and are a trust domain of\n"
                "their own. What is not given is left to the policy. For several devices, give\n"
                "one size or weight, or one for each. Without --name it prints the grant's.",
     .examples = "devctl grant add --cgroup /lab.slice --device cuda:0 --memory 25% --weight 2\n"
                 "devctl grant add --listen /run/pod/devmux.sock --name pod --memory 8GiB",
     .options = OPTIONS(
         {"cgroup", "PATH", FIELD(cgroup), "its folder, or its path under version 2"},
         {"listen", "SOCKET", FIELD(listen), "instead, for whoever connects to this new socket"},
         {"name", "TEXT", FIELD(name), "letters, digits, '-', '_' and '.'"},
         {"device", "DEVICE", FIELD(device), "one, or several with commas"},
         {"memory", "SIZE", FIELD(memory), "of each device: 8GiB, or 25%"},
         {"weight", "N", FIELD(weight), "its share against other grants and users"},
         {"device-time", "N%", FIELD(device_time), "a cap on that share"},
         {"charge-executors", NULL, FIELD(charges_executors), "run its executors in that cgroup"})},

    {"grant list", "", verb_grant_list, "list the grants, with the memory that each uses",
     .details = "For administrators. A limit that is left to the policy shows as '-'.",
     .examples = "devctl grant list"},

    {"grant rm", "[NAME]", verb_grant_rm, "end a grant's jobs, and free all that they left",
     .details = "For administrators. It returns when the memory is free. Named tensors go too.\n"
                "The processes run on, and their calls fail.",
     .examples = "devctl grant rm pod\n"
                 "devctl grant rm --cgroup /lab.slice",
     .options = OPTIONS({"cgroup", "PATH", FIELD(cgroup), "instead of its name"})},

    {"cdi", "", verb_cdi, "write a spec that gives containers the daemon",
     .details = "A Container Device Interface spec, in JSON. Its device 'socket' mounts the socket's\n"
                "folder and the libraries. A GPU's id, or 'all', adds device nodes, 'opencl' makes\n"
                "devmux the container's OpenCL platform, and 'torch' makes it PyTorch's \"cuda\".",
     .examples = "devctl cdi -o /etc/cdi/devmux.json\n"
                 "podman run --device devmux.local/device=socket IMAGE",
     .options = OPTIONS(
         {"output", "FILE", FIELD(output), "default: standard output", 'o'},
         {"torch", "DIR", FIELD(torch), "add 'torch', from python -m devmux.torch.containers"})},

    {"slurm", "[DEVICE[=FILE]...]", verb_slurm, "write the files that give Slurm the devices",
     .details = "It makes gres.conf and the line for devmux's plugin, and prints what slurm.conf\n"
                "needs. By default it offers every GPU. A device with no node of its own needs a\n"
                "FILE: any character device that nothing uses.",
     .examples = "devctl slurm --shards 8 -o /etc/slurm\n"
                 "devctl slurm host:0=/dev/tty63",
     .options = OPTIONS(
         {"shards", "N", FIELD(shards), "of each device; default: 4"},
         {"output", "DIR", FIELD(output), "Slurm's folder; default: print all three", 'o'})},

    {"tensor put", "NAME FILE", verb_tensor_put, "store a .npy or TensorProto file on a device",
     .examples = "devctl tensor put weights weights.npy --device GPU:0 --seal",
     .options = OPTIONS(RESOURCE_OPTIONS, {"seal", NULL, FIELD(seal), "refuse later writes to it"})},

    {"tensor get", "NAME FILE", verb_tensor_get, "write a named tensor to a .npy or .pb file",
     .examples = "devctl tensor get weights weights.npy",
     .options = OPTIONS(RESOURCE_OPTIONS)},

    {"tensor load", "MODEL PATH", verb_tensor_load, "seal a whole model on a device, for jobs to share",
     .details = "PATH is a .safetensors or .npz file, a folder of shards, or their index. The\n"
                "tensors go in the container MODEL. A model of that name is replaced once the\n"
                "new one is whole, and jobs that use the old one keep it.",
     .examples = "devctl tensor load gpt2 model.safetensors --device GPU:0",
     .options = OPTIONS(MODEL_OPTIONS)},

    {"tensor save", "MODEL FILE", verb_tensor_save, "write a model to a .safetensors or .npz file",
     .examples = "devctl tensor save gpt2 copy.safetensors",
     .options = OPTIONS(MODEL_OPTIONS)},

    {"tensor list", "", verb_tensor_list, "list the named tensors of every device, or of one",
     .details = "A model has one row, with its owner, size and age. --container MODEL also\n"
                "lists its tensors.",
     .examples = "devctl tensor list --device GPU:0",
     .options = OPTIONS(RESOURCE_OPTIONS)},

    {"tensor rm", "NAME", verb_tensor_rm, "remove a named tensor, or a model",
     .examples = "devctl tensor rm weights",
     .options = OPTIONS(RESOURCE_OPTIONS)},

    {0},
};
/* clang-format on */
