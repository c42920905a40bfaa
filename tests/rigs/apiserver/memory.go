package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "rigs/host"
)

const (
	mib      = 1 << 20
	maxRSSMB = 10_000
)

// inFlight counts the requests that the rig has sent and not finished reading.
var inFlight atomic.Int64

// statusMB reads a line of /proc/PID/status, in millions of bytes. It gives 0 for a process that has ended.
func statusMB(pid int, key string) (kib float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if _, rest, found := strings.Cut(string(status), key+":"); found {
		Must(fmt.Sscan(rest, &kib))
	}
	return tenth(kib * 1024 / 1e6)
}

func tenth(x float64) float64 { return math.Round(x*10) / 10 }

func resetPeak(pid int) {
	Check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
}

// resting collects twice, which also empties the server's buffer pools, and reports what is left.
func (r *rig) resting() obj {
	for range 2 {
		r.admin.call("GET", "/debug/pprof/heap?gc=1", "")
	}
	m := parseMetrics(r.metrics())
	of := func(name string) float64 { return math.Round(m.sum(name)/1e4) / 100 }
	return obj{"live_mb": of("go_gc_heap_live_bytes"), "scannable_mb": of("go_gc_scan_heap_bytes"), "stacks_mb": of("go_memstats_stack_inuse_bytes"),
		"goroutines": m.sum("go_goroutines"), "rss_mb": statusMB(r.server().Pid, "VmRSS"), "rss_file_mb": statusMB(r.server().Pid, "RssFile")}
}

// gcLine matches GODEBUG=gctrace=1: CPU times in ms, then heap sizes in MiB.
var gcLine = regexp.MustCompile(`ms clock, ([\d.]+)\+([\d.]+)/([\d.]+)/([\d.]+)\+([\d.]+) ms cpu, (\d+)->(\d+)->(\d+) MB, (\d+) MB goal`)

// memoryLog follows the server's memory from outside, without asking it anything.
type memoryLog struct {
	server, etcd     int // process ids
	samples, cycles  []byte
	n                int
	heap, live, gcMS float64
	stop             chan struct{}
	done             sync.WaitGroup
}

func (r *rig) followMemory(t0 time.Time) *memoryLog {
	m := &memoryLog{server: r.server().Pid, etcd: r.etcdPIDs[0], stop: make(chan struct{}), samples: []byte("t_s,rss_mb,etcd_rss_mb,in_flight\n"), cycles: []byte("t_s,heap_mb,live_mb,goal_mb,cpu_ms\n")}
	log := Must(os.Open(r.work("apiserver.log")))
	Must(log.Seek(0, io.SeekEnd))
	resetPeak(r.server().Pid)
	resetPeak(r.etcdPIDs[0])
	m.done.Go(func() {
		defer log.Close()
		var text []byte
		for tick, last := time.Tick(100*time.Millisecond), false; !last; {
			select {
			case <-m.stop:
				last = true
			case <-tick:
			}
			t := time.Since(t0).Seconds()
			m.samples = fmt.Appendf(m.samples, "%.1f,%.0f,%.0f,%d\n", t, statusMB(r.server().Pid, "VmRSS"), statusMB(r.etcdPIDs[0], "VmRSS"), inFlight.Load())
			text = append(text, Must(io.ReadAll(log))...)
			whole := bytes.LastIndexByte(text, '\n') + 1
			for _, g := range gcLine.FindAllSubmatch(text[:whole], -1) {
				f := func(i int) float64 { return Must(strconv.ParseFloat(string(g[i]), 64)) }
				heap, live, cpu := f(7)*mib/1e6, f(8)*mib/1e6, f(1)+f(2)+f(3)+f(4)+f(5)
				m.n, m.heap, m.live, m.gcMS = m.n+1, max(m.heap, heap), max(m.live, live), m.gcMS+cpu
				m.cycles = fmt.Appendf(m.cycles, "%.1f,%.0f,%.0f,%.0f,%.0f\n", t, heap, live, f(9)*mib/1e6, cpu)
			}
			text = text[whole:]
		}
	})
	return m
}

func (m *memoryLog) end() obj {
	close(m.stop)
	m.done.Wait()
	return obj{"peak_rss_mb": statusMB(m.server, "VmHWM"), "etcd_peak_rss_mb": statusMB(m.etcd, "VmHWM"),
		"gc_cycles": m.n, "gc_peak_heap_mb": tenth(m.heap), "gc_peak_live_mb": tenth(m.live), "gc_cpu_ms": tenth(m.gcMS)}
}

// limitRSS abandons a run that would exhaust the machine.
func (r *rig) limitRSS() {
	for range time.Tick(200 * time.Millisecond) {
		if statusMB(r.server().Pid, "VmRSS")+statusMB(r.etcdPIDs[0], "VmRSS") > maxRSSMB {
			log.Fatalf("kube-apiserver and etcd use more than %d MB", maxRSSMB)
		}
	}
}
