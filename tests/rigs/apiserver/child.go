package main

import (
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	. "rigs/host"
)

// child is a program that the rig started. It cannot outlive the rig.
type child struct {
	*os.Process
	name    string
	started time.Time
	exited  chan struct{} // closed once ended and state are set
	ended   time.Time
	state   *os.ProcessState
}

var children struct {
	sync.Mutex
	all []*child
}

// spawn starts a command, and appends its output to NAME.log.
func (r *rig) spawn(name string, cmd *exec.Cmd) *child {
	out := Must(os.OpenFile(r.work(name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644))
	defer out.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = out, out, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c := &child{name: name, started: time.Now(), exited: make(chan struct{})}
	Check(cmd.Start())
	c.Process = cmd.Process
	go func() {
		cmd.Wait() // a failure is in the state
		c.ended, c.state = time.Now(), cmd.ProcessState
		close(c.exited)
	}()
	children.Lock()
	defer children.Unlock()
	children.all = append(children.all, c)
	return c
}

func (c *child) running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// stop sends a signal and waits for the program's end.
func (c *child) stop(signal os.Signal) {
	c.Signal(signal) // fails only if it has ended already
	<-c.exited
}

// cpu is the program's CPU time so far, in seconds.
func (c *child) cpu() float64 {
	if c.running() {
		if ns, err := TryCPUTime(c.Pid); err == nil {
			return float64(ns) / 1e9
		}
	}
	<-c.exited
	return (c.state.UserTime() + c.state.SystemTime()).Seconds()
}

func allChildren() []*child {
	children.Lock()
	defer children.Unlock()
	return slices.Clone(children.all)
}

func stopChildren() {
	for _, c := range slices.Backward(allChildren()) {
		c.stop(os.Kill)
	}
}

// program finds NAME-VERSION on PATH, or else NAME if it is of that version. Any version will do for "".
func program(name, version string) string {
	if path, err := exec.LookPath(name + "-" + version); err == nil {
		return path
	}
	if version != "" && !strings.HasPrefix(versionOf(name), version+".") {
		log.Fatalf("this case needs %s-%s on PATH", name, version)
	}
	return name
}

func versionOf(program string) string {
	return string(regexp.MustCompile(`\d+\.\d+\.\d+`).Find(Must(exec.Command(program, "--version").Output())))
}
