package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
	"unsafe"

	. "rigs/host"
)

// request holds CLOCK_MONOTONIC times.
type request struct {
	due, sent, start, end int64
	thinkUs               uint32 // closed loop: pause after this reply
	work                  []uint32
}

// link is the driver's end of the pipes to the worker.
type link struct {
	cmd               *exec.Cmd
	requests, replies int
	reports           *json.Decoder
	all               []request
	buf               [replySize * 256]byte
}

func drive(c *Case, casePath, outDir string, cg Cgroup) {
	if c.NodeCores != runtime.NumCPU() {
		log.Fatalf("case needs %d cores, this process has %d (use taskset)", c.NodeCores, runtime.NumCPU())
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1)

	m := &Measured{Name: c.Name}
	cg.SetLimit(NoQuota, c.PeriodUs, 0)
	l := startWorker(c, casePath, cg)
	Check(l.reports.Decode(&m.Calibration))
	m.UnloadedLatencyUs = l.unloadedLatency(c)
	gc0 := l.gcStats(c)

	// t = 0 is a period boundary, and the group is idle with a full pool by then.
	const settle = 300e6
	period, t0 := c.PeriodUs*1e3, Now()
	if c.QuotaUs != nil {
		cg.SetLimit(*c.QuotaUs, c.PeriodUs, c.BurstUs)
		t0 = nextBoundary(cg)
	}
	t0 += (settle + period - 1) / period * period
	tick, tickAt := measureTick()
	m.TickUs, m.TickPhaseUs = tick/1e3, ((tickAt-t0)%tick+tick)%tick/1e3
	time.Sleep(time.Duration(t0 - Now() - 20e6))

	pid := l.cmd.Process.Pid
	stat0, host0, cpu0, own0 := cg.Stat(), ReadTimes(), CPUTime(pid), CPUTime(0)
	l.play(c, t0)
	host1, cpu1, own1 := ReadTimes(), CPUTime(pid), CPUTime(0)
	time.Sleep(time.Duration(3 * period)) // let the period timer count the last period and stop
	m.CPUStat = newCPUStat(cg.Stat().Since(stat0))
	m.GC = l.gcStats(c).minus(gc0)
	m.CPUUsedUs = (cpu1 - cpu0) / 1e3
	m.Noise.DriverCPUUs = (own1 - own0) / 1e3
	m.Noise.StealUs = host1.Steal - host0.Steal
	m.Noise.WindowUs = host1.At - host0.At
	busy := m.Noise.WindowUs*int64(c.NodeCores) - (host1.Idle - host0.Idle)
	m.Noise.OtherCPUUs = max(busy-m.CPUUsedUs-m.Noise.DriverCPUUs, 0)

	Check(syscall.Close(l.requests))
	Check(l.cmd.Wait())
	m.summarise(c, l.all, t0)
	m.write(outDir)
	writeTrace(outDir, c, l.all, t0)
}

// pipe returns the read and write ends of a 1 MiB pipe.
func pipe() (r, w int) {
	const setPipeSize = 1031
	var fd [2]int
	Check(syscall.Pipe2(fd[:], syscall.O_CLOEXEC))
	syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd[0]), setPipeSize, 1<<20)
	return fd[0], fd[1]
}

func startWorker(c *Case, casePath string, cg Cgroup) *link {
	cmd := cg.Self(c.GOMAXPROCS, "work", casePath)
	if c.GC != nil {
		cmd.Env = append(cmd.Env, fmt.Sprint("GOGC=", c.GC.GOGC))
	}
	reqR, reqW := pipe()
	repR, repW := pipe()
	in, out := os.NewFile(uintptr(reqR), "requests"), os.NewFile(uintptr(repW), "replies")
	defer in.Close()
	defer out.Close()
	cmd.Stdin, cmd.ExtraFiles = in, []*os.File{out}
	l := &link{cmd: cmd, requests: reqW, replies: repR, reports: json.NewDecoder(Must(cmd.StdoutPipe()))}
	Check(cmd.Start())
	return l
}

func encode(msg []byte, id uint32, work []uint32) []byte {
	msg = le.AppendUint32(msg, id)
	for _, us := range work {
		msg = le.AppendUint32(msg, us)
	}
	return msg
}

// send hands the requests to the worker in one write.
func (l *link) send(batch ...request) {
	var msg []byte
	t := Now()
	for _, r := range batch {
		r.sent = t
		msg = encode(msg, uint32(len(l.all)), r.work)
		l.all = append(l.all, r)
	}
	Must(syscall.Write(l.requests, msg))
}

// receive waits for replies until the deadline and returns their ids.
func (l *link) receive(deadline int64) (ids []int) {
	poll := struct {
		fd              int32
		events, revents int16
	}{fd: int32(l.replies), events: 1}
	timeout := syscall.NsecToTimespec(max(deadline-Now(), 0))
	// A raw call keeps the driver's own runtime from waking other threads.
	syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	if poll.revents == 0 {
		return nil
	}
	n := Must(syscall.Read(l.replies, l.buf[:]))
	if n == 0 {
		log.Fatal("the worker exited")
	}
	for b := range slices.Chunk(l.buf[:n], replySize) {
		id := int(le.Uint64(b))
		l.all[id].start, l.all[id].end = int64(le.Uint64(b[8:])), int64(le.Uint64(b[16:]))
		ids = append(ids, id)
	}
	return ids
}

func (l *link) gcStats(c *Case) (s GCStats) {
	Must(syscall.Write(l.requests, encode(nil, statsID, c.drawWork(nil))))
	Check(l.reports.Decode(&s))
	return s
}

// unloadedLatency is the median latency of five lone requests of mean size, without a quota.
func (l *link) unloadedLatency(c *Case) int64 {
	var us []int64
	for i := range 5 {
		time.Sleep(5 * time.Millisecond)
		l.send(request{work: c.drawWork(nil)})
		for l.receive(Now()+1e9) == nil {
		}
		us = append(us, (l.all[i].end-l.all[i].sent)/1e3)
	}
	l.all = make([]request, 0, 1<<16)
	return distribution(us).P50
}

// play sends the case's requests and returns when the last reply is in.
func (l *link) play(c *Case, t0 int64) {
	arrivalRng, workRng := rand.New(rand.NewPCG(c.RngSeed, 1)), rand.New(rand.NewPCG(c.RngSeed, 2))
	due, end := c.schedule(arrivalRng), int64(c.DurationS*1e9)
	closed := c.Arrivals.Kind == "closed"
	const drainLimit = 20e9
	for done := 0; len(due) > 0 || done < len(l.all); {
		var batch []request
		for ; len(due) > 0 && t0+due[0] <= Now(); due = due[1:] {
			r := request{due: t0 + due[0], work: c.drawWork(workRng)}
			if closed {
				r.thinkUs = c.Arrivals.Think.draw(arrivalRng)
			}
			batch = append(batch, r)
		}
		if batch != nil {
			l.send(batch...)
		}
		deadline := Now() + 1e9
		if len(due) > 0 {
			deadline = t0 + due[0]
		}
		if Now() > t0+end+drainLimit {
			log.Fatal("the backlog does not drain: lower the load")
		}
		// In an open loop replies do not wake the driver, so that it disturbs the worker less.
		wake := deadline
		if !closed && len(due) > 0 {
			wake = 0
		}
		for _, id := range l.receive(wake) {
			done++
			if t := Now() - t0 + int64(l.all[id].thinkUs)*1e3; closed && t < end {
				i, _ := slices.BinarySearch(due, t)
				due = slices.Insert(due, i, t)
			}
		}
		if wake == 0 {
			timeout := syscall.NsecToTimespec(max(deadline-Now(), 0))
			syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&timeout)), 0, 0)
		}
	}
}
