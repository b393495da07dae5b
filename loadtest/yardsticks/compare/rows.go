//go:build linux

package main

// row is one load, those who carry it, and what tickrelay should achieve.
type row struct {
	name, title string
	contenders  []contender
	targets     []target
}

// Delay may pass one tick by this many milliseconds.
const delayAllowance = 5

// Delays of a few milliseconds count as kept within these margins, since they vary so between runs.
const (
	medianMargin = 0.5
	tailMargin   = 1
)

// carriedMargin allows for the messages that are under way as a count begins and ends.
const carriedMargin = 0.001

func allRows(peers []string) []row {
	return []row{arenaRow(peers), partiesRow(peers), baselineRow(peers), browsersRow(), lightRow(), idleRow(), largeRow(), delayRow()}
}

func arenaRow(peers []string) row {
	load := workload{rooms: 1, size: 128, hz: 60}
	return row{
		name: "arena", title: load.String(),
		contenders: append(peerContenders(peers, load),
			swarm{load: load}.contender(today, today),
			swarm{load: load, mode: stateMode}.contender("state", today),
			swarm{load: load, mode: "ordered"}.contender("ordered", today)),
		targets: []target{
			ratio(cost, today, floor),
			ratio(cost, enet, today).atLeast(3),
			ratio(cost, enet, "state").atLeast(3),
			ratio(cost, enet, "ordered"),
		},
	}
}

func partiesRow(peers []string) row {
	load := workload{rooms: 128, size: 8, hz: 30}
	return row{
		name: "parties", title: load.String(),
		contenders: append(peerContenders(peers, load), swarm{load: load}.contender(today, today)),
		targets: []target{
			ratio(cost, today, floor).atMost(1.3),
			ratio(cost, enet, today).atLeast(1.35),
			value(tailDelay, today).atMost(load.tickMillis() + delayAllowance),
		},
	}
}

// baselineRow is the load of `tickrelay loadtest` without flags.
func baselineRow(peers []string) row {
	load := workload{rooms: 1, size: 128, hz: 12}
	return row{
		name: "baseline", title: load.String(),
		contenders: append(peerContenders(peers, load), swarm{load: load}.contender(today, today)),
		targets:    []target{ratio(cost, today, floor), ratio(cost, enet, today)},
	}
}

func browsersRow() row {
	load := workload{rooms: 1, size: 64, hz: 30}
	return row{
		name: "browsers", title: load.String(),
		contenders: []contender{roomContender(udpKind, today, udpKind, load), roomContender(browserKind, today, browserKind, load)},
		targets:    []target{ratio(cost, browserKind, udpKind).atMost(2.5)},
	}
}

func lightRow() row {
	load := workload{rooms: 1, size: 8, hz: 30}
	return row{
		name: "light", title: load.String(),
		contenders: []contender{roomContender(release, release, udpKind, load), roomContender(today, today, udpKind, load)},
		targets:    []target{ratio(coreShare, today, release).atMost(0.6), ratio(switches, today, release)},
	}
}

func idleRow() row {
	const sessions = 5000
	return row{
		name: "idle", title: "5,000 idle sessions",
		contenders: []contender{idleContender(release, sessions), idleContender(today, sessions)},
		targets:    []target{ratio(coreShare, today, release).atMost(0.6), ratio(switches, today, release)},
	}
}

func largeRow() row {
	s := swarm{load: workload{rooms: 1, size: 256, hz: 60}, mayOverload: true}
	return row{
		name: "large", title: s.load.String(),
		contenders: []contender{s.contender(release, release), s.contender(today, today)},
		targets:    []target{ratio(delivered, today, release).atLeast(1 - carriedMargin), ratio(cost, today, release)},
	}
}

func delayRow() row {
	load := workload{rooms: 1, size: 8, hz: 30}
	r := row{
		name: "delay", title: load.String(),
		contenders: []contender{swarm{load: load}.delayContender("any phase", today)},
		targets:    []target{value(tailDelay, "any phase").atMost(load.tickMillis() + delayAllowance)},
	}
	for _, sending := range []struct{ name, flag string }{{"aligned", "--align"}, {"urgent", "--urgent"}} {
		s := swarm{load: load, timing: sending.flag}
		released := release + " " + sending.name
		r.contenders = append(r.contenders, s.delayContender(released, release), s.delayContender(sending.name, today))
		r.targets = append(r.targets,
			difference(medianDelay, sending.name, released).atMost(medianMargin),
			difference(tailDelay, sending.name, released).atMost(tailMargin))
	}
	return r
}
