package main

import (
	"os"
	"os/exec"
	"regexp"
	"time"

	. "rigs/host"
)

// Kubectl is one command, sent as the user Name. It runs once, or until StopS with a pause between runs.
type Kubectl struct {
	Name    string   `json:"name"`
	Groups  []string `json:"groups"`
	Args    []string `json:"args"`
	StartS  float64  `json:"start_s"`
	StopS   float64  `json:"stop_s"`
	ThinkMS float64  `json:"think_ms"`
}

func (r *rig) kubectl(user string, args ...string) *exec.Cmd {
	return exec.Command("kubectl", append([]string{"--kubeconfig", r.kubeconfig(user), "--cache-dir", r.work("kubectl")}, args...)...)
}

// kubectlAttempt matches what -v=6 logs of an exchange about a namespace's objects, which leaves out discovery.
var kubectlAttempt = regexp.MustCompile(`"Response" verb="\w+" url="[^"]*/namespaces/[^"]*" status="(\d*)`)

func (e *experiment) runKubectl(k Kubectl) {
	f := &e.figures
	var times []time.Duration
	time.Sleep(time.Until(e.at(k.StartS)))
	f.count(0, k.Name, "failed")
	f.count(0, k.Name, "429")
	for len(times) == 0 || time.Now().Before(e.at(k.StopS)) {
		cmd := e.kubectl(k.Name, append([]string{"-v=6"}, k.Args...)...)
		c := e.spawn(k.Name, cmd)
		<-c.exited
		times = append(times, c.ended.Sub(c.started))
		if !c.state.Success() {
			f.count(1, k.Name, "failed")
		}
		time.Sleep(seconds(k.ThinkMS / 1000))
	}
	for _, m := range kubectlAttempt.FindAllSubmatch(Must(os.ReadFile(e.work(k.Name+".log"))), -1) {
		f.count(1, k.Name, "attempts")
		if string(m[1]) == "429" {
			f.count(1, k.Name, "429")
		}
	}
	f.count(len(times), k.Name, "runs")
	f.time(quantile(times, .5), k.Name, "run")
}
