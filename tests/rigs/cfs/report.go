package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	. "rigs/host"
)

// Measured is measured.json.
type Measured struct {
	Name              string      `json:"name"`
	GoVersion         string      `json:"go_version"`
	Requests          int         `json:"requests"`
	ElapsedUs         int64       `json:"elapsed_us"`
	ThroughputPerS    float64     `json:"throughput_per_s"`
	LatencyUs         Summary     `json:"latency_us"`
	UnloadedLatencyUs int64       `json:"unloaded_latency_us"`
	CPUStat           CPUStat     `json:"cpu_stat"`
	CPUUsedUs         int64       `json:"cpu_used_us"`
	CPUWorkUs         int64       `json:"cpu_work_us"`
	GC                GCStats     `json:"gc"`
	Calibration       Calibration `json:"calibration"`
	PeriodPhaseUs     int64       `json:"period_phase_us"` // always 0: t = 0 is a period boundary
	TickUs            int64       `json:"tick_us"`
	TickPhaseUs       int64       `json:"tick_phase_us"`
	Noise             struct {
		SendLagUs   Summary `json:"send_lag_us"`
		DriverCPUUs int64   `json:"driver_cpu_us"`
		OtherCPUUs  int64   `json:"other_cpu_us"`
		WindowUs    int64   `json:"window_us"`
		StealUs     int64   `json:"steal_us"`
	} `json:"noise"`
}

// Summary holds nearest-rank percentiles.
type Summary struct {
	P50  int64 `json:"p50"`
	P90  int64 `json:"p90"`
	P99  int64 `json:"p99"`
	Mean int64 `json:"mean"`
	Max  int64 `json:"max"`
}

func distribution(v []int64) Summary {
	slices.Sort(v)
	rank := func(percent int) int64 { return v[(len(v)*percent+99)/100-1] }
	var sum int64
	for _, x := range v {
		sum += x
	}
	return Summary{rank(50), rank(90), rank(99), sum / int64(len(v)), rank(100)}
}

func (a GCStats) minus(b GCStats) GCStats {
	return GCStats{a.Cycles - b.Cycles, a.DedicatedUs - b.DedicatedUs,
		a.IdleUs - b.IdleUs, a.AssistUs - b.AssistUs, a.PauseUs - b.PauseUs}
}

// columns names the values of drawWork and says which of them are CPU work.
func columns(c *Case) (names []string, isCPU []bool) {
	for i, s := range c.Steps {
		for j := range max(s.Width, 1) {
			name := fmt.Sprintf("step%d_us", i)
			if s.Kind == "fanout" {
				name = fmt.Sprintf("step%d_%d_us", i, j)
			}
			names, isCPU = append(names, name), append(isCPU, s.Kind != "sleep")
		}
	}
	return names, isCPU
}

func (m *Measured) summarise(c *Case, all []request, t0 int64) {
	if len(all) == 0 {
		log.Fatal("the case sends no request")
	}
	_, isCPU := columns(c)
	var latency, lag []int64
	m.ElapsedUs = int64(c.DurationS * 1e6)
	for _, r := range all {
		latency, lag = append(latency, (r.end-r.sent)/1e3), append(lag, (r.sent-r.due)/1e3)
		m.ElapsedUs = max(m.ElapsedUs, (r.end-t0)/1e3)
		for i, us := range r.work {
			if isCPU[i] {
				m.CPUWorkUs += int64(us)
			}
		}
	}
	m.GoVersion, m.Requests = runtime.Version(), len(all)
	m.ThroughputPerS = math.Round(float64(len(all))*1e9/float64(m.ElapsedUs)) / 1e3
	m.LatencyUs, m.Noise.SendLagUs = distribution(latency), distribution(lag)
}

func (m *Measured) write(dir string) {
	Check(os.WriteFile(filepath.Join(dir, "measured.json"), append(Must(json.MarshalIndent(m, "", "  ")), '\n'), 0o644))
}

func writeTrace(dir string, c *Case, all []request, t0 int64) {
	z := new(bytes.Buffer)
	names, _ := columns(c)
	fmt.Fprint(z, "arrival_us,think_us")
	for _, name := range names {
		fmt.Fprint(z, ",", name)
	}
	fmt.Fprintln(z, ",wait_us,latency_us")
	for _, r := range all {
		fmt.Fprintf(z, "%d,%d", (r.sent-t0)/1e3, r.thinkUs)
		for _, us := range r.work {
			fmt.Fprintf(z, ",%d", us)
		}
		fmt.Fprintf(z, ",%d,%d\n", (r.start-r.sent)/1e3, (r.end-r.sent)/1e3)
	}
	WriteGzip(filepath.Join(dir, "trace.csv.gz"), z.Bytes())
}
