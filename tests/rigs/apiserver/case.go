package main

import (
	"bytes"
	"encoding/json"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	. "rigs/host"
)

// Case is the content of case.json. README.md and capacity.md describe every field.
type Case struct {
	Description  string     `json:"description"`
	Kind         string     `json:"kind"`
	Fitted       bool       `json:"fitted"`
	Seed         uint64     `json:"seed"`
	Server       Server     `json:"server"`
	Manifests    []Manifest `json:"manifests"`
	IdleS        float64    `json:"idle_s"`
	FirstAdjustS float64    `json:"first_adjust_s"`
	DurationS    float64    `json:"duration_s"`
	DrainS       float64    `json:"drain_s"`
	SampleS      float64    `json:"sample_s"`
	BaselineS    float64    `json:"baseline_s"`
	Resources    []Resource `json:"resources"`
	Streams      []Stream   `json:"streams"`
	Etcd         Etcd       `json:"etcd"`
	TailS        float64    `json:"tail_s"`
	Clients      *Clients   `json:"clients"`
	Rows         []Row      `json:"rows"`
}

type Etcd struct {
	Version    string   `json:"version"`
	Members    int      `json:"members"`
	Disk       []Disk   `json:"disk"`
	ExtraFlags []string `json:"extra_flags"`
}

// Disk is the time of a sync, a lognormal, from AtS on.
type Disk struct {
	AtS   float64 `json:"at_s"`
	P50MS float64 `json:"p50_ms"`
	P99MS float64 `json:"p99_ms"`
}

// Row is one measurement of a table. It ends when all its requests have.
type Row struct {
	Name    string   `json:"name"`
	Disk    *Disk    `json:"disk"`
	After   bool     `json:"after"`
	Streams []Stream `json:"streams"`
}

type Server struct {
	MaxInflight         int      `json:"max_requests_inflight"`
	MaxMutatingInflight int      `json:"max_mutating_requests_inflight"`
	RequestTimeoutS     float64  `json:"request_timeout_s"`
	OwnCore             bool     `json:"own_core"`
	CFS                 *CFS     `json:"cfs"`
	Audit               bool     `json:"audit"`
	ExtraFlags          []string `json:"extra_flags"`
	Version             string   `json:"version"`
	MemoryLimitMB       float64  `json:"memory_limit_mb"`
	RestartBackOffS     float64  `json:"restart_back_off_s"`
	Env                 []string `json:"env"`
	PrometheusS         float64  `json:"prometheus_s"`
}

type CFS struct {
	QuotaUS  int64 `json:"quota_us"`
	PeriodUS int64 `json:"period_us"`
}

type Manifest struct {
	File string   `json:"file"`
	AtS  *float64 `json:"at_s"` // nil: before the idle period
}

type Resource struct {
	Resource  string `json:"resource"`
	Namespace string `json:"namespace"`
	Count     int    `json:"count"`
	Bytes     int    `json:"bytes"`
	Watchers  int    `json:"watchers"`
	OnNodes   int    `json:"on_nodes"`
	Entries   int    `json:"entries"` // above 0: a realistic object with this many list entries, whatever Bytes says
}

type Stream struct {
	Name      string   `json:"name"`
	User      string   `json:"user"`
	Groups    []string `json:"groups"`
	Replicas  int      `json:"replicas"`
	Verb      string   `json:"verb"`
	Resource  string   `json:"resource"`
	Namespace string   `json:"namespace"`
	Path      string   `json:"path"`
	Query     string   `json:"query"`
	Protobuf  bool     `json:"protobuf"`
	Arrival   struct {
		Type    string  `json:"type"`
		Rate    float64 `json:"rate"`
		Workers int     `json:"workers"`
		ThinkMS float64 `json:"think_ms"`
		Count   int     `json:"count"`
	} `json:"arrival"`
	StartS     float64  `json:"start_s"`
	StopS      float64  `json:"stop_s"`
	TimeoutS   float64  `json:"timeout_s"`
	Retry      string   `json:"retry"`
	QPS        float64  `json:"qps"`
	Burst      int      `json:"burst"`
	Service    *Dist    `json:"service"`
	Process    *Process `json:"process"`
	Paged      bool     `json:"paged"`
	Gzip       bool     `json:"gzip"`
	Hold       bool     `json:"hold"`
	ReadMBPerS float64  `json:"read_mb_per_s"`
}

// Process moves a stream into a Go process of its own, which uses CPU around each request.
type Process struct {
	CFS        *CFS  `json:"cfs"`
	GOMAXPROCS int   `json:"gomaxprocs"`
	CPUBefore  *Dist `json:"cpu_before"`
	CPUAfter   *Dist `json:"cpu_after"`
}

type Dist struct {
	Shape  string  `json:"dist"`
	MeanMS float64 `json:"mean_ms"`
}

// draw returns 0, and leaves the generator alone, for an absent distribution.
func (d *Dist) draw(rng *rand.Rand) time.Duration {
	switch {
	case d == nil:
		return 0
	case d.Shape == "exponential":
		return seconds(rng.ExpFloat64() * d.MeanMS / 1000)
	case d.Shape != "constant":
		log.Fatalf("unsupported distribution %q", d.Shape)
	}
	return seconds(d.MeanMS / 1000)
}

// processStream is the stream that has a process of its own, or nil.
func (c *Case) processStream() *Stream {
	for i, s := range c.Streams {
		if s.Process != nil {
			return &c.Streams[i]
		}
	}
	return nil
}

// hasDisk says whether the case imposes a time on etcd's syncs.
func (c *Case) hasDisk() bool {
	return len(c.Etcd.Disk) > 0 || slices.ContainsFunc(c.Rows, func(row Row) bool { return row.Disk != nil })
}

// allStreams includes those of a table's rows.
func (c *Case) allStreams() []Stream {
	all := slices.Clone(c.Streams)
	for _, row := range c.Rows {
		all = append(all, row.Streams...)
	}
	return all
}

func readCase(dir string) *Case {
	dec := json.NewDecoder(bytes.NewReader(Must(os.ReadFile(filepath.Join(dir, "case.json")))))
	dec.DisallowUnknownFields()
	c := &Case{Etcd: Etcd{Members: 1}}
	Check(dec.Decode(c))
	switch timeline := c.Rows == nil && c.Clients == nil && c.Server.MemoryLimitMB == 0; {
	case c.Rows == nil && c.DurationS <= 0, timeline && c.SampleS <= 0:
		log.Fatal("duration_s and sample_s must be positive")
	case c.Clients != nil && c.Clients.Programs != nil && !c.Server.Audit:
		log.Fatal("a case with programs needs server.audit")
	}
	for _, s := range c.Streams {
		closed := s.Arrival.Type == "closed" || s.Arrival.Type == "reflector"
		switch {
		case s.Replicas < 1 || s.StartS < 0 || s.StopS <= s.StartS || s.StopS > c.DurationS:
			log.Fatalf("stream %s: needs replicas >= 1 and 0 <= start_s < stop_s <= duration_s", s.Name)
		case closed && s.Arrival.Workers < 1, !closed && s.Arrival.Type != "burst" && (s.Arrival.Rate <= 0 || s.Arrival.Workers != 0):
			log.Fatalf("stream %s: a closed loop needs workers, an open one a rate and no workers", s.Name)
		case s.Retry != "none" && s.Retry != "retry-after":
			log.Fatalf("stream %s: unsupported retry %q", s.Name, s.Retry)
		case s.Service != nil && s.Verb != "create":
			log.Fatalf("stream %s: only a create can have an imposed service time", s.Name)
		case s.Process != nil && (s.Replicas != 1 || s.Name != c.processStream().Name):
			log.Fatalf("stream %s: only one stream, of one replica, can have a process", s.Name)
		}
	}
	return c
}

// expand replaces {i} with a replica's index.
func expand(s string, i int) string { return strings.ReplaceAll(s, "{i}", strconv.Itoa(i)) }
