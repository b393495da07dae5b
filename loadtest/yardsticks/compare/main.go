//go:build linux

// Command compare measures relay CPU for each delivered message: tickrelay beside the floor, ENet and
// nats-server, in one run. Contenders take turns, and the medians are printed. All traffic stays on loopback.
//
// Run it from the yardsticks module. It needs gcc and Debian's libenet-dev.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	payload       = 32
	seconds       = 3
	warmupSeconds = 3
)

// workload is rooms of size bots, each of which sends once a tick.
type workload struct{ rooms, size, hz int }

var workloads = map[string]workload{"baseline": {1, 128, 12}, "arena": {1, 128, 60}, "parties": {128, 8, 30}}

type contender struct {
	name string
	run  func(workload) (nanos float64, err error)
}

var (
	binary        = flag.String("tickrelay", "", "the tickrelay binary; left out, the yardsticks run alone")
	modes         = flag.String("modes", "unreliable", "tickrelay's modes, of unreliable,state,ordered")
	workloadNames = flag.String("workloads", "arena,parties", "of baseline,arena,parties")
	peerNames     = flag.String("peers", "floor,enet", "of floor,enet,nats")
	rounds        = flag.Int("rounds", 3, "turns of each contender")
	buildDir      = flag.String("build", "build", "where the yardsticks' binaries go")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := compare(); err != nil {
		log.Fatal("compare: ", err)
	}
}

func choices(list string, known ...string) []string {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			log.Fatalf("compare: %q is not one of %s", name, strings.Join(known, ","))
		}
	}
	return names
}

func compare() error {
	chosen := choices(*workloadNames, "baseline", "arena", "parties")
	if *rounds < 1 {
		return fmt.Errorf("rounds must be at least 1, not %d", *rounds)
	}
	if err := raiseDescriptorLimit(); err != nil {
		return err
	}
	var contenders []contender
	for _, peer := range choices(*peerNames, "floor", "enet", "nats") {
		if err := buildPeer(peer); err != nil {
			return fmt.Errorf("build %s: %w", peer, err)
		}
		contenders = append(contenders, contender{peer, func(w workload) (float64, error) { return runPeer(peer, w) }})
	}
	for _, mode := range choices(*modes, "unreliable", "state", "ordered") {
		if *binary != "" {
			contenders = append(contenders, contender{"tickrelay_" + mode, func(w workload) (float64, error) { return runTickrelay(mode, w) }})
		}
	}
	for _, name := range chosen {
		medians, err := race(contenders, workloads[name])
		if err == nil {
			err = json.NewEncoder(os.Stdout).Encode(struct {
				Workload string             `json:"workload"`
				Nanos    map[string]float64 `json:"cpu_ns_per_delivery"`
			}{name, medians})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// raiseDescriptorLimit is for ENet's bots. Go raises its own limit, but hands children the old one unless it is set.
func raiseDescriptorLimit() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)
}

func race(contenders []contender, w workload) (medians map[string]float64, err error) {
	samples := map[string][]float64{}
	for range *rounds {
		for _, c := range contenders {
			nanos, err := c.run(w)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			samples[c.name] = append(samples[c.name], nanos)
		}
	}
	medians = map[string]float64{}
	for name, nanos := range samples {
		slices.Sort(nanos)
		medians[name] = math.Round((nanos[(len(nanos)-1)/2] + nanos[len(nanos)/2]) / 2)
	}
	return medians, nil
}
