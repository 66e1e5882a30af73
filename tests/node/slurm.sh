#!/bin/bash
# What the steps for Slurm have: a cluster in the guest, set up as the page says.
. tests/node/tools.sh
plugin=/etc/slurm/plugstack.conf.d/devmux.conf

# Usage: set_up_slurm NODES DEVICE...   the first node is "node"; the caller sets up any other
set_up_slurm() {
    # Slurm looks up no name on a machine whose only address is 127.0.0.1.
    ip address replace 127.0.0.2/8 dev lo
    echo 1 >/sys/devices/system/cpu/cpu1/online
    block Slurm | amend_policy
    start_afresh
    block Slurm 2 | sed "/devctl slurm/s|\$| ${*:2}|" | follow >/tmp/printed
    block Slurm 3 >/etc/slurm/cgroup.conf
    cat - /tmp/printed >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=node
SlurmUser=slurm
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdLogFile=/tmp/slurmd-%n.log
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd-%n
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=2
DefMemPerCPU=1000
MessageTimeout=100
END
    local node port=17000
    for node in $1; do
        echo "NodeName=$node NodeAddr=127.0.0.1 NodeHostname=node Port=$((++port))" \
            Sockets=1 CoresPerSocket=2 RealMemory=2500
    done >>/etc/slurm/slurm.conf
    echo 'PartitionName=all Nodes=ALL Default=yes' >>/etc/slurm/slurm.conf
    echo 'SLURMD_OPTIONS="-N node"' >/etc/default/slurmd
    systemctl start munge slurmctld slurmd
    wait_until node_is idle
    cd /tmp || return
}

# One node with two mock GPUs of 256 MiB, whose device nodes are closed to users.
use_mocks() {
    cc -o /usr/local/bin/node-load tests/node/load.c -ldevmux
    chown root:devmux /dev/tty6[01]
    chmod 660 /dev/tty6[01]
    amend_policy <<END
[mock]
devices = 2
memory = 256MiB
device_node = /dev/tty60
[mock:1]
device_node = /dev/tty61
END
    set_up_slurm node mock
}

# Usage: node_is STATE [NODE]
node_is() {
    [ "$(sinfo --noheader --nodes "${2:-node}" --format %T)" = "$1" ]
}

# Usage: submit NAME USER SCRIPT OPTION...   a batch job, which prints to /tmp/NAME
declare -A ids=()
submit() {
    rm -f "/tmp/$1"
    as "$2" touch "/tmp/$1"
    lines_heard[$1]=0
    ids[$1]=$(as "$2" sbatch --parsable --output "/tmp/$1" --wrap "$3" "${@:4}")
}

# Usage: state_is STATE NAME
state_is() {
    [ "$(squeue --noheader --states all --jobs "${ids[$2]}" --format %T)" = "$1" ]
}

# Usage: grant_of NAME FILTER
grant_of() {
    devctl grant list --json | jq -cr ".grants[] | select(.name == \"slurm-${ids[$1]}\") | $2"
}

# Usage: within NAME USER COMMAND...   as one more step of that job
within() {
    as "$2" srun --jobid "${ids[$1]}" --overlap "${@:3}"
}

# Slurm has a node as idle only once its epilogs have run.
slurm_has_left_nothing() {
    wait_until node_is idle
    expect "$(find /sys/fs/cgroup/system.slice/*slurmstepd.scope -mindepth 1 -type d ! -name system)" ''
    expect "$(ls -A /run/devmux-slurm)" ''
    expect "$(pgrep --list-full -x devmux-executor || true)" ''
}

jobs_have_left_nothing() {
    slurm_has_left_nothing
    expect "$(devctl grant list --json | jq -c .grants) $(devctl ps --json | jq -c .jobs)" '[] []'
}

slurm_is_empty() {
    [ -z "$(squeue --noheader)" ]
}

tidy_up_slurm() {
    local status=$?
    trap - ERR
    set +e
    [ $status = 0 ] || { sinfo --long --list-reasons && grep -h error /tmp/slurmd-*.log | tail -n 8; }
    scancel --partition all && wait_until slurm_is_empty
    systemctl stop 'slurm*' '*slurmstepd.scope' 'devmux-second*' munge
    rm -rf /usr/local/lib/spank-devmux.so $plugin /etc/slurm-second /run/devmux-{slurm,second} \
        /var/lib/slurm/{slurmctld/*,slurmd-*} /var/cache/devmux-second /tmp/slurmd-*.log
    echo 0 >/sys/devices/system/cpu/cpu1/online
    tidy_up
}
trap tidy_up_slurm EXIT
