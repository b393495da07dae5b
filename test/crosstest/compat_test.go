package crosstest

import (
	"path/filepath"
	"slices"
	"testing"
)

// compatBulk takes about a hundred fragments. With ten members each is delivered nine times.
const compatBulk = 100 << 10

// scenarios suit every kind of client, and a relay in another process.
var scenarios = map[string]func(*testing.T, kind){
	"rooms":   roomsAndProperties,
	"targets": messageTargets,
	"state":   stateOwnership,
	"clock":   clockEchoAndLimits,
	"close":   closeDeliversWhatWasReliable,
}

// builtClients returns the clients that test/compat.sh has built in the folder. They are tested on the
// relay program, or without one on today's relay.
func builtClients(age, folder, relayProgram string) []kind {
	in := func(name string) string { return filepath.Join(folder, name) }
	clients := []kind{
		{name: "go", command: []string{in("gopuppet")}},
		{name: "go-ws", command: []string{in("gopuppet")}, overWebSocket: true},
		{name: "ts", command: []string{"node", in("puppet.cjs")}, overWebSocket: true},
		{name: "c", command: []string{in("c/puppet")}},
		{name: "csharp", command: []string{"mono", in("csharp/Puppet.exe")}},
	}
	for i := range clients {
		clients[i].name = age + "-" + clients[i].name
		clients[i].relayProgram = relayProgram
	}
	return clients
}

func runInParallel(t *testing.T, name string, k kind, scenario func(*testing.T, kind)) {
	t.Run(k.name+"/"+name, func(t *testing.T) {
		t.Parallel()
		scenario(t, k)
	})
}

func TestCompatOldClientsOnTheNewRelay(t *testing.T) {
	for _, k := range builtClients("old", needEnv(t, "TICKRELAY_OLD_BUILD"), "") {
		for name, scenario := range scenarios {
			runInParallel(t, name, k, scenario)
		}
		if !k.overWebSocket { // these need hooks, and addresses with keys
			runInParallel(t, "addresses", k, addressesAreTriedInTurn)
			runInParallel(t, "redirects", k, redirects)
		}
	}
}

func TestCompatNewClientsOnTheOldRelay(t *testing.T) {
	oldRelay := filepath.Join(needEnv(t, "TICKRELAY_OLD_BUILD"), "tickrelay")
	for _, k := range builtClients("new", needEnv(t, "TICKRELAY_NEW_BUILD"), oldRelay) {
		for name, scenario := range scenarios {
			runInParallel(t, name, k, scenario)
		}
	}
}

func TestCompatOldAndNewClientsInOneRoom(t *testing.T) {
	oldBuild := needEnv(t, "TICKRELAY_OLD_BUILD")
	newBuild := needEnv(t, "TICKRELAY_NEW_BUILD")
	for name, program := range map[string]string{"new relay": "", "old relay": filepath.Join(oldBuild, "tickrelay")} {
		t.Run(name, func(t *testing.T) {
			mixedRoom(t, slices.Concat(builtClients("old", oldBuild, program), builtClients("new", newBuild, program)), compatBulk)
		})
	}
}
