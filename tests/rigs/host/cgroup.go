package host

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// Cgroup is a directory of the cgroup v1 cpu controller.
type Cgroup string

// NoQuota lifts the limit.
const NoQuota = -1

func (cg Cgroup) set(file string, v int64) {
	Check(os.WriteFile(filepath.Join(string(cg), file), fmt.Append(nil, v), 0))
}

// Add moves a process into the group.
func (cg Cgroup) Add(pid int) { cg.set("cgroup.procs", int64(pid)) }

// SetLimit sets the CFS quota, which also starts the period timer.
func (cg Cgroup) SetLimit(quotaUs, periodUs, burstUs int64) {
	cg.set("cpu.cfs_period_us", periodUs)
	cg.set("cpu.cfs_quota_us", quotaUs)
	cg.set("cpu.cfs_burst_us", burstUs)
}

// Child makes a group inside this one. Whoever made the parent removes it.
func (cg Cgroup) Child(name string) Cgroup {
	dir := filepath.Join(string(cg), name)
	Check(os.Mkdir(dir, 0o755))
	return Cgroup(dir)
}

// SetRequest sets the weight that the kubelet gives to a CPU request of at most one core.
func (cg Cgroup) SetRequest(millicores int64) {
	if millicores > 1000 {
		log.Fatal("a request above one core would outweigh the machine's other processes")
	}
	cg.set("cpu.shares", max(2, millicores*1024/1000))
}

// Stat is cpu.stat, by the kernel's names.
type Stat map[string]int64

// Stat reads the group's counters.
func (cg Cgroup) Stat() Stat {
	stat := Stat{}
	for line := range strings.Lines(string(Must(os.ReadFile(filepath.Join(string(cg), "cpu.stat"))))) {
		f := strings.Fields(line)
		stat[f[0]] = Must(strconv.ParseInt(f[1], 10, 64))
	}
	return stat
}

// Since is the increase from an earlier reading.
func (s Stat) Since(earlier Stat) Stat {
	if s == nil {
		return nil
	}
	out := Stat{}
	for name, v := range s {
		out[name] = v - earlier[name]
	}
	return out
}

// Self returns a command that runs this program again inside the group.
func (cg Cgroup) Self(gomaxprocs int, args ...string) *exec.Cmd {
	return cg.Command(gomaxprocs, append([]string{Must(os.Executable())}, args...)...)
}

// Command returns a command that joins the group before Go starts.
func (cg Cgroup) Command(gomaxprocs int, words ...string) *exec.Cmd {
	join := []string{"-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, string(cg)}
	cmd := exec.Command("sh", append(join, words...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), fmt.Sprint("GOMAXPROCS=", gomaxprocs)}
	cmd.Stderr = os.Stderr
	return cmd
}
