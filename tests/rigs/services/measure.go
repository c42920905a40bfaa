package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "rigs/host"
)

// Run is one entry of measured.json.
type Run struct {
	LimitMillicores   *int64  `json:"limit_millicores"`
	Gomaxprocs        int64   `json:"gomaxprocs"`
	RequestMillicores int64   `json:"request_millicores,omitempty"`
	Requests          int     `json:"requests"`
	RatePerS          float64 `json:"rate_per_s"`
	UsageCores        float64 `json:"usage_cores"`
	ThrottledShare    float64 `json:"throttled_share"`
	LatencyUs         Summary `json:"latency_us"`
	GC                struct {
		Cycles        int   `json:"cycles"`
		LiveHeapBytes int64 `json:"live_heap_bytes,omitempty"`
	} `json:"gc"`
	Noise struct {
		SendLagUs  Summary `json:"send_lag_us"`
		WindowUs   int64   `json:"window_us"`
		StealUs    int64   `json:"steal_us"`
		OtherCPUUs int64   `json:"other_cpu_us"`
	} `json:"noise"`
	Trace string `json:"trace"`
}

// The live heap in a line of gctrace, in whole MiB.
var liveHeap = regexp.MustCompile(`ms cpu, \d+->\d+->(\d+) MB`)

// measure starts a fresh server, warms it up without a limit, and loads it under one setting.
func measure(c *Case, command []string, first request, setting Setting, index int, parent Cgroup) (run Run, trace []byte) {
	limit, procs, cpuRequest := setting[0], setting[1], setting[2]
	group := parent.Child(fmt.Sprint("service", index))
	server := group.Command(int(procs), command...)
	server.Env = append(server.Env, "HOME=.", "GODEBUG=gctrace=1")
	server.Stderr = Must(os.Create("server.log"))
	defer start(server)()
	awaitAnswer(first)
	load(1.5*c.RatePerS, 1.5, 99)

	if limit > 0 {
		group.SetLimit(limit*100, 100_000, 0)
		run.LimitMillicores = &limit
	}
	processes := []*exec.Cmd{server}
	if cpuRequest > 0 {
		group.SetRequest(cpuRequest)
		beside := parent.Child(fmt.Sprint("neighbour", index))
		beside.SetRequest(c.Neighbours[0].RequestMillicores)
		neighbour := beside.Command(c.Neighbours[0].Threads+1, "cfs", "neighbour", "neighbours.json", "0")
		in := Must(neighbour.StdinPipe())
		defer start(neighbour)()
		Check(binary.Write(in, binary.LittleEndian, Now()))
		time.Sleep(200 * time.Millisecond)
		processes = append(processes, neighbour)
	}
	cpuUs := func(processes ...*exec.Cmd) (sum int64) {
		for _, p := range processes {
			sum += CPUTime(p.Process.Pid) / 1e3
		}
		return sum
	}
	seed := c.Seed
	if c.FreshSeeds {
		seed += index
	}

	logged, stat, times, own, all := len(Must(os.ReadFile("server.log"))), group.Stat(), ReadTimes(), cpuUs(server), cpuUs(processes...)
	trace, loadUs := load(c.RatePerS, c.DurationS, seed)
	stat, end := group.Stat().Since(stat), ReadTimes()
	own, all = cpuUs(server)-own, cpuUs(processes...)-all

	var lags, latencies []int64
	for _, line := range strings.Fields(string(trace))[1:] {
		cell := func(i int) int64 { return Must(strconv.ParseInt(strings.Split(line, ",")[i], 10, 64)) }
		lags, latencies = append(lags, cell(2)), append(latencies, cell(3))
	}
	cycles := liveHeap.FindAllSubmatch(Must(os.ReadFile("server.log"))[logged:], -1)
	for _, cycle := range cycles {
		run.GC.LiveHeapBytes += Must(strconv.ParseInt(string(cycle[1]), 10, 64)) << 20 / int64(len(cycles))
	}
	run.GC.Cycles = len(cycles)
	run.Gomaxprocs, run.RequestMillicores, run.Requests, run.LatencyUs = procs, cpuRequest, len(latencies), Summarise(latencies)
	run.RatePerS, run.UsageCores = float64(len(latencies))/c.DurationS, float64(own)/1e6/c.DurationS
	run.ThrottledShare = float64(stat["nr_throttled"]) / float64(max(stat["nr_periods"], 1))
	run.Noise.SendLagUs, run.Noise.WindowUs, run.Noise.StealUs = Summarise(lags), end.At-times.At, end.Steal-times.Steal
	run.Noise.OtherCPUUs = max(0, run.Noise.WindowUs*int64(runtime.NumCPU())-(end.Idle-times.Idle)-all-loadUs)
	return run, trace
}

// start starts a process that cannot outlive this one, and returns what ends it.
func start(cmd *exec.Cmd) (stop func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Check(cmd.Start())
	return func() {
		Check(cmd.Process.Kill())
		Must(cmd.Process.Wait())
	}
}

func awaitAnswer(r request) {
	for giveUp := time.Now().Add(30 * time.Second); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			continue
		}
		status := make([]byte, 12)
		io.WriteString(conn, r.Text)
		io.ReadFull(conn, status)
		conn.Close()
		if string(status) == "HTTP/1.1 200" {
			return
		}
	}
	log.Fatal("the server does not answer")
}

// load returns the trace, and the CPU time of the program that sent it.
func load(rate, seconds float64, seed int) (trace []byte, cpuUs int64) {
	cmd := exec.Command("load", port, fmt.Sprint(rate), fmt.Sprint(seconds), fmt.Sprint(seed), "requests.json")
	cmd.Stderr = os.Stderr
	trace = Must(cmd.Output())
	return trace, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Microseconds()
}
