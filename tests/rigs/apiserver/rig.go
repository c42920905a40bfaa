package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	. "rigs/host"
)

type obj = map[string]any

const (
	observer    = "observer" // in system:masters, so exempt
	sleepKey    = "apfrig/sleep"
	protobuf    = "application/vnd.kubernetes.protobuf"
	flowcontrol = "/apis/flowcontrol.apiserver.k8s.io/v1/"
)

// rig is one run of one case against one server.
type rig struct {
	*Case
	caseDir, workDir, url string
	admin                 *client
	apiserver             atomic.Pointer[child]
	firstStart            startTimes
	etcdPIDs              []int
	populated             bool // etcd held the case's objects when it started
	pads                  map[string]string
	clientPID             int // 0 without a client process
}

func (r *rig) work(name string) string { return filepath.Join(r.workDir, name) }

// write makes a file in the temporary directory, and returns its path.
func (r *rig) write(name string, b []byte) string {
	Check(os.WriteFile(r.work(name), b, 0o600))
	return r.work(name)
}

func (r *rig) metrics() []byte { return r.admin.call("GET", "/metrics", "") }

// setUp brings the server to the state in which the idle period begins.
func (r *rig) setUp() (runners []*runner) {
	if slices.ContainsFunc(r.Streams, func(s Stream) bool { return s.Service != nil }) {
		r.startWebhook()
	}
	for _, m := range r.Manifests {
		if m.AtS == nil {
			r.apply(m.File)
		}
	}
	r.pads = r.populate()
	for _, s := range r.Streams {
		run := r.newRunner(s, r.pads[collection(s.Resource, s.Namespace)])
		for n := 0; n < 3 && r.BaselineS > 0; n++ { // warm up as the exempt user, which leaves no demand in the stream's level
			if rec := run.request(context.Background(), r.admin, 0, work{}); rec.Outcome != "ok" {
				log.Fatalf("stream %s: warm-up ended in %s", s.Name, rec.Outcome)
			}
		}
		if s.Process != nil {
			run.process = r.startProcess(run)
			r.clientPID = run.process.pid
		}
		runners = append(runners, run)
	}
	return runners
}

func (r *rig) environment() obj {
	var version struct{ GitVersion, GoVersion string }
	Check(json.Unmarshal(r.admin.call("GET", "/version", ""), &version))
	return obj{"apiserver": version.GitVersion, "go": version.GoVersion, "etcd": versionOf(program("etcd", r.Etcd.Version)),
		"host_cores": *hostCores, "gomaxprocs": parseMetrics(r.metrics()).sum("go_sched_gomaxprocs_threads")}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// await polls until f succeeds, for at most three minutes.
func await(f func() error) {
	for end := time.Now().Add(3 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := f()
		if err == nil {
			return
		}
		if time.Now().After(end) {
			log.Fatal(err)
		}
	}
}

func toJSON(v any) string { return string(Must(json.Marshal(v))) }

// facts are what the owner of this server would know of it before any load.
func (r *rig) facts() obj {
	cores := *hostCores
	if r.Server.OwnCore {
		cores = 1
	}
	return obj{"idle_start_answer_s": round(r.firstStart.answer), "idle_start_ready_s": round(r.firstStart.ready),
		"server_cores": cores, "objects": r.sizes()}
}
