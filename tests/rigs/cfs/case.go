package main

import (
	"encoding/json"
	"log"
	"math"
	"math/rand/v2"
	"os"

	. "rigs/host"
)

// Case is case.json.
type Case struct {
	Name       string   `json:"name"`
	About      string   `json:"about"`
	NodeCores  int      `json:"node_cores"`
	QuotaUs    *int64   `json:"quota_us"` // null: no limit
	PeriodUs   int64    `json:"period_us"`
	BurstUs    int64    `json:"burst_us"`
	GOMAXPROCS int      `json:"gomaxprocs"`
	DurationS  float64  `json:"duration_s"`
	RngSeed    uint64   `json:"rng_seed"`
	Arrivals   Arrivals `json:"arrivals"`
	Steps      []Step   `json:"steps"`
	GC         *GC      `json:"gc"`
}

type Arrivals struct {
	Kind     string  `json:"kind"`       // poisson, constant, batch, closed
	RatePerS float64 `json:"rate_per_s"` // poisson, constant
	Size     int     `json:"size"`       // batch
	EveryUs  int64   `json:"every_us"`   // batch
	Clients  int     `json:"clients"`    // closed
	Think    Dist    `json:"think"`      // closed
	OffsetUs int64   `json:"offset_us"`  // start of the arrival process
}

type Step struct {
	Kind  string `json:"kind"`  // cpu, sleep, fanout
	Width int    `json:"width"` // fanout: goroutines, each with its own draw of CPU work
	Dist
}

type Dist struct {
	Shape  string  `json:"dist"` // constant, exponential
	MeanUs float64 `json:"mean_us"`
}

type GC struct {
	AllocBytes    int `json:"alloc_bytes_per_request"`
	LiveHeapBytes int `json:"live_heap_bytes"`
	GOGC          int `json:"gogc"`
}

func loadCase(path string) *Case {
	dec := json.NewDecoder(Must(os.Open(path)))
	dec.DisallowUnknownFields()
	c := new(Case)
	Check(dec.Decode(c))
	for _, s := range c.Steps {
		if s.Kind != "cpu" && s.Kind != "sleep" && (s.Kind != "fanout" || s.Width < 1) {
			log.Fatalf("bad step %+v", s)
		}
	}
	return c
}

// draw returns whole microseconds; with a nil generator it returns the mean.
func (d Dist) draw(r *rand.Rand) uint32 {
	if d.Shape != "constant" && d.Shape != "exponential" {
		log.Fatalf("bad dist %q", d.Shape)
	}
	if r == nil || d.Shape == "constant" {
		return uint32(d.MeanUs)
	}
	return uint32(math.Round(r.ExpFloat64() * d.MeanUs))
}

// drawWork returns one value per step, or Width values for a fan-out.
func (c *Case) drawWork(r *rand.Rand) (us []uint32) {
	for _, s := range c.Steps {
		for range max(s.Width, 1) {
			us = append(us, s.draw(r))
		}
	}
	return us
}

// schedule returns the send times known in advance, in nanoseconds after t = 0.
func (c *Case) schedule(r *rand.Rand) (at []int64) {
	a, end := c.Arrivals, c.DurationS*1e9
	t := float64(a.OffsetUs) * 1e3
	switch a.Kind {
	case "poisson":
		for t += r.ExpFloat64() * 1e9 / a.RatePerS; t < end; t += r.ExpFloat64() * 1e9 / a.RatePerS {
			at = append(at, int64(t))
		}
	case "constant":
		for ; t < end; t += 1e9 / a.RatePerS {
			at = append(at, int64(t))
		}
	case "batch":
		for ; t < end; t += float64(a.EveryUs) * 1e3 {
			for range a.Size {
				at = append(at, int64(t))
			}
		}
	case "closed":
		for range a.Clients {
			at = append(at, int64(t))
		}
	default:
		log.Fatalf("bad arrivals %q", a.Kind)
	}
	return at
}
