package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"syscall"
	"time"

	. "rigs/host"
)

// A request on stdin is a uint32 id and the uint32 values of drawWork.
// A reply on descriptor 3 is three uint64: id, handler start, handler end.
// A request with id statsID makes the worker print its GCStats on stdout.
const (
	statsID   = math.MaxUint32
	replyFd   = 3
	replySize = 24
)

var le = binary.LittleEndian

// Calibration is measured in process CPU time before the quota is set.
type Calibration struct {
	SpinsPerUs        Burner `json:"spins_per_us"`
	GCCPUUsPerCycle   int64  `json:"gc_cpu_us_per_cycle"`
	AllocUsPerRequest int64  `json:"alloc_cpu_us_per_request"`
}

// GCStats come from runtime/metrics. The times are wall time on a P, so they include throttling.
type GCStats struct {
	Cycles      int64 `json:"cycles"`
	DedicatedUs int64 `json:"runtime_dedicated_us"`
	IdleUs      int64 `json:"runtime_idle_us"`
	AssistUs    int64 `json:"runtime_assist_us"`
	PauseUs     int64 `json:"runtime_pause_us"`
}

type worker struct {
	*Case
	Calibration
	live []*node
}

type node struct {
	peer *node
	_    [56]byte
}

type chunk struct {
	next *chunk
	_    [1008]byte // 1 KiB with the pointer and the allocator's header
}

func work(c *Case) {
	w := &worker{Case: c}
	w.calibrate()
	out := json.NewEncoder(os.Stdout)
	Check(out.Encode(w.Calibration))

	// A non-blocking descriptor goes through the network poller, as a socket does.
	Check(syscall.SetNonblock(0, true))
	in := bufio.NewReaderSize(os.NewFile(0, "requests"), 1<<16)
	size := 4 + 4*len(c.drawWork(nil))
	for {
		msg := make([]byte, size)
		if _, err := io.ReadFull(in, msg); err != nil {
			return
		}
		if le.Uint32(msg) == statsID {
			Check(out.Encode(readGCStats()))
		} else {
			go w.handle(msg)
		}
	}
}

func (w *worker) handle(msg []byte) {
	next := func() uint32 {
		v := le.Uint32(msg)
		msg = msg[4:]
		return v
	}
	var reply [replySize]byte
	le.PutUint64(reply[0:], uint64(next()))
	le.PutUint64(reply[8:], uint64(Now()))
	var held *chunk
	if w.GC != nil {
		held = allocate(w.GC.AllocBytes)
	}
	for _, s := range w.Steps {
		switch s.Kind {
		case "cpu":
			w.burn(next())
		case "sleep":
			time.Sleep(time.Duration(next()) * time.Microsecond)
		case "fanout":
			var wg sync.WaitGroup
			for range s.Width {
				us := next()
				wg.Go(func() { w.burn(us) })
			}
			wg.Wait()
		}
	}
	runtime.KeepAlive(held)
	le.PutUint64(reply[16:], uint64(Now()))
	Must(syscall.Write(replyFd, reply[:]))
}

func (w *worker) burn(us uint32) { w.SpinsPerUs.Burn(time.Duration(us) * time.Microsecond) }

//go:noinline
func allocate(bytes int) (head *chunk) {
	for range bytes / 1024 {
		head = &chunk{next: head}
	}
	return head
}

func (w *worker) calibrate() {
	w.SpinsPerUs = NewBurner()
	if w.GC == nil {
		return
	}
	w.live = make([]*node, w.GC.LiveHeapBytes/(64+8))
	r := rand.New(rand.NewPCG(1, 1))
	for i := range w.live {
		w.live[i] = new(node)
		w.live[i].peer = w.live[r.IntN(i+1)]
	}
	garbage := func() { allocate(w.GC.AllocBytes) }
	perCycle := w.GC.LiveHeapBytes / 100 * w.GC.GOGC / w.GC.AllocBytes
	for range 3 * perCycle { // fault in the whole heap
		garbage()
	}
	w.GCCPUUsPerCycle = int64(MedianCPU(5, runtime.GC))
	w.AllocUsPerRequest = int64(MedianCPU(perCycle/2+1, garbage))
	runtime.GC()
}

func readGCStats() GCStats {
	s := []metrics.Sample{
		{Name: "/gc/cycles/total:gc-cycles"},
		{Name: "/cpu/classes/gc/mark/dedicated:cpu-seconds"},
		{Name: "/cpu/classes/gc/mark/idle:cpu-seconds"},
		{Name: "/cpu/classes/gc/mark/assist:cpu-seconds"},
		{Name: "/cpu/classes/gc/pause:cpu-seconds"},
	}
	metrics.Read(s)
	us := func(i int) int64 { return int64(s[i].Value.Float64() * 1e6) }
	return GCStats{int64(s[0].Value.Uint64()), us(1), us(2), us(3), us(4)}
}
