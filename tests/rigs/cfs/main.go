// Command cfs measures a Go program under a CFS bandwidth quota. See README.md.
package main

import (
	"log"
	"os"

	. "rigs/host"
)

func main() {
	log.SetFlags(0)
	switch a := os.Args[1:]; {
	case len(a) == 4 && a[0] == "drive":
		drive(loadCase(a[1]), a[1], a[2], Cgroup(a[3]))
	case len(a) == 2 && a[0] == "work":
		work(loadCase(a[1]))
	default:
		log.Fatal("usage: cfs drive CASE OUTDIR CGROUP | work CASE")
	}
}
