//go:build linux

// Command compare is `make bench`. It measures tickrelay beside the floor, ENet, nats-server and its own
// first release. In each row the contenders take turns; it prints their medians, and each target with
// whether it was met. All traffic stays on loopback.
//
// A missed target is a result. A turn that did not deliver its load is left out, and fails the command
// once the other rows have run.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	root      = flag.String("root", "../..", "the project's folder, with bin/tickrelay built")
	rowNames  = flag.String("rows", "arena,parties", "what to measure; see docs/loadtest.md")
	peerNames = flag.String("peers", "floor,enet", "of floor,enet,nats")
	rounds    = flag.Int("rounds", 3, "turns of each contender")
	chartPath = flag.String("chart", "", "an SVG file in which to draw the rows that have peers")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := compare(); err != nil {
		log.Fatal("compare: ", err)
	}
}

func compare() error {
	if *rounds < 1 {
		return fmt.Errorf("rounds must be at least 1, not %d", *rounds)
	}
	rows, err := chooseRows(*rowNames, *peerNames)
	if err != nil {
		return err
	}
	if err := raiseDescriptorLimit(); err != nil {
		return err
	}
	if err := buildFor(rows); err != nil {
		return err
	}
	var outcomes []outcome
	var failures error
	for _, r := range rows {
		o, err := race(r, *rounds)
		failures = errors.Join(failures, err)
		fmt.Println(o)
		outcomes = append(outcomes, o)
	}
	if failures != nil || *chartPath == "" {
		return failures
	}
	return os.WriteFile(*chartPath, []byte(chart(outcomes)), 0o644)
}

func chooseRows(rowList, peerList string) ([]row, error) {
	peers := strings.Split(peerList, ",")
	for _, peer := range peers {
		if !slices.Contains(knownPeers, peer) {
			return nil, fmt.Errorf("%q is not one of %s", peer, strings.Join(knownPeers, ","))
		}
	}
	all := allRows(peers)
	var known []string
	for _, r := range all {
		known = append(known, r.name)
	}
	var chosen []row
	for name := range strings.SplitSeq(rowList, ",") {
		index := slices.Index(known, name)
		if index < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ","))
		}
		chosen = append(chosen, all[index])
	}
	return chosen, nil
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
