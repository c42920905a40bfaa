// Command apiserver starts a private etcd and kube-apiserver on 127.0.0.1, loads them as
// case.json says and writes measured.json. The run script builds and calls it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"

	. "rigs/host"
)

var (
	caseDir      = flag.String("case", "", "directory that holds case.json")
	workDir      = flag.String("work", "", "temporary directory")
	outDir       = flag.String("out", "", "directory for the results")
	dataDir      = flag.String("data", "", "etcd's data from an earlier run, or where to save it for later ones")
	port         = flag.Int("port", 26440, "kube-apiserver's port on 127.0.0.1, and the first of nine")
	serverCgroup = flag.String("server-cgroup", "", "kube-apiserver's cgroup v1 cpu directory")
	clientCgroup = flag.String("client-cgroup", "", "the cgroup v1 cpu directory for a stream's process")
	hostCores    = flag.Int("host-cores", runtime.NumCPU(), "the host's core count, for the report")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	r := &rig{Case: readCase(*caseDir), caseDir: *caseDir, workDir: *workDir, url: fmt.Sprint("https://127.0.0.1:", *port)}
	switch flag.Arg(0) {
	case "record":
		r.record()
	case "fill":
		r.startServers()
		r.populate()
		r.saveData()
	case "apply":
		r.startServers()
		for _, file := range flag.Args()[1:] {
			cmd := r.kubectl(observer, "apply", "--validate=strict", "--filename", file)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			Check(cmd.Run())
		}
	case "client":
		r.serveOrders()
	default:
		log.Fatal("usage: apiserver [flags] record|fill|apply MANIFEST...|client")
	}
	stopChildren()
}

func (r *rig) record() {
	r.startServers()
	if r.Server.PrometheusS > 0 {
		r.startPrometheus()
	}
	go r.limitRSS()
	switch {
	case r.Rows != nil:
		r.runTable()
	case r.Clients != nil:
		r.runExperiment()
	case r.Server.MemoryLimitMB > 0:
		r.runLimited()
	default:
		r.runTimeline()
	}
}
