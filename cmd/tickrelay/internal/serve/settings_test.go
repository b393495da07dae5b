package serve

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/alecthomas/kong"

	"github.com/tickrelay/tickrelay/internal/testkit/fixture"
	"github.com/tickrelay/tickrelay/relay"
)

func newParser() *kong.Kong {
	var commands struct {
		Serve Command `cmd:""`
	}
	return kong.Must(&commands, kong.PostBuild(CompleteFlags))
}

func parseServe(args ...string) (*Command, relay.Config, error) {
	parsed, err := newParser().Parse(append([]string{"serve"}, args...))
	if err != nil {
		return nil, relay.Config{}, err
	}
	command := parsed.Selected().Target.Addr().Interface().(*Command)
	config, err := command.relayConfig(nil)
	return command, config, err
}

func TestEverySettingOfTheRelayIsAFlag(t *testing.T) {
	for field := range reflect.TypeFor[relay.Config]().Fields() {
		_, found := reflect.TypeFor[relayFlags]().FieldByName(field.Name)
		if kind := field.Type.Kind(); !found && field.IsExported() && (kind <= reflect.Float64 || kind == reflect.String) &&
			!slices.Contains([]string{"Address", "Trace"}, field.Name) {
			t.Errorf("relayFlags lacks %s", field.Name)
		}
	}
}

func TestFlagsOverrideVariablesOverrideTheFile(t *testing.T) {
	t.Setenv("TICKRELAY_CONFIG", fixture.File(t, "relay.toml", "tick-rate = 1\nmax-rooms = 1\nworkers = 1\nlisten = '127.0.0.1:1'\ntrace = true\nportable-io = true"))
	t.Setenv("TICKRELAY_TICK_RATE", "2")
	t.Setenv("TICKRELAY_MAX_ROOMS", "2")
	t.Setenv("TICKRELAY_WORKERS", "")
	t.Setenv("TICKRELAY_PORTABLE_IO", "false")
	_, got, err := parseServe("--tick-rate", "3", "-p", "0")
	if want := (relay.Config{TickRate: 3, MaxRooms: 2, Workers: 1, Address: "127.0.0.1:0", Trace: true}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "listen = \":9\"\ntick-rate = 30\nmax-backlog = 3145728\nseat-timeout = \"45s\"\nnode = \"é 1\"\n"
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, text := range map[string]string{
		"clean": clean, "byte-order mark": "\ufeff" + clean, "UTF-16": string(wide),
		"CRLF and blank lines": strings.ReplaceAll(clean, "\n", " \r\n\r\n\t"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"underscores and capitals": strings.NewReplacer("-", "_", "listen", "LISTEN").Replace(clean),
		"no-break spaces":          strings.NewReplacer(" = ", "\u00a0=\u00a0", "\n", "\u00a0\n\u00a0").Replace(clean),
		"units":                    strings.Replace(clean, "3145728", `"3 mib"`, 1),
		"no quotes":                "listen=:9\ntick-rate='30'\nmax-backlog = 3MiB # enough\nseat-timeout =\t45s\nnode = é 1",
	} {
		_, got, err := parseServe("--config", fixture.File(t, "relay.toml", text))
		want := relay.Config{Address: ":9", TickRate: 30, MaxBacklog: 3 << 20, SeatTimeout: 45 * time.Second, Node: "é 1"}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestFaultsInAFileNameItAndTheKey(t *testing.T) {
	for text, want := range map[string]string{
		"tick-rat = 30":                    `unknown key "tick-rat" (did you mean tick-rate?)`,
		"room_size = 30":                   "did you mean max-room-size?",
		"[relay]\ntick-rate = 30":          `unknown section "relay"`,
		"tick_rate = 0":                    "tick_rate: must be from 1 to 240, not 0",
		"tick-rate = fast":                 "tick-rate: expected",
		"tick-rate = 59.5":                 "tick-rate: expected",
		"tick-rate = [30]":                 "tick-rate: takes a single value",
		"tick-rate = 1\ntick_rate = 2":     "tick-rate and tick_rate are the same key",
		"tick-rate = 1\ntick-rate = 2":     "tick-rate is already defined",
		"tick-rate: 30":                    "line 1",
		"\nnode = “a”":                     `line 2, key "node"`,
		"node = 1.10":                      "node: put the value in quotes",
		"admin-token = 1_000":              "admin-token: put the value in quotes",
		"node =":                           `line 1, key "node"`,
		"seat-timeout = 30":                "seat-timeout: expected a duration with a unit",
		"max-backlog = '1,5MiB'":           "max-backlog: expected a size",
		"max-backlog = 1KiB":               "max-backlog: must be from 2MiB to 1GiB, not 1KiB",
		"log-level = 'warning'":            "did you mean warn?",
		"listen = 7777":                    "listen: must be HOST:PORT",
		"listen = ':1'\nport = 2":          "port: cannot go with listen",
		"admin = '0.0.0.0:0'":              "admin: 0.0.0.0:0 is open to the network",
		"admin-token-file = 'nonexistent'": "admin-token-file: open nonexistent",
	} {
		path := fixture.File(t, "relay.toml", text)
		if _, _, err := parseServe("--config", path); err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestEveryLimitRefusesZeroAndLess(t *testing.T) {
	command, _, err := parseServe()
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, value := range reflect.ValueOf(&command.Relay).Elem().Fields() {
		if value.CanInt() {
			names = append(names, command.settings.NameOf(value))
		}
	}
	for _, name := range names {
		for _, value := range []string{"0", "-1"} {
			if _, _, err := parseServe("--" + name + "=" + value); err == nil || !strings.HasPrefix(err.Error(), "--"+name+": ") {
				t.Errorf("--%s=%s: %v", name, value, err)
			}
		}
	}
	t.Setenv("TICKRELAY_MAX_ROOMS", "0")
	if _, _, err := parseServe(); err == nil || !strings.HasPrefix(err.Error(), "TICKRELAY_MAX_ROOMS: must be from 1") {
		t.Errorf("a variable: %v", err)
	}
}

func TestSecretsComeFromFiles(t *testing.T) {
	secret := fixture.File(t, "token", "\ufeffin-a-file\r\n")
	config := fixture.File(t, "relay.toml", "admin-token = 'weaker'")
	t.Setenv("TICKRELAY_ADMIN_TOKEN_FILE", secret)
	for want, args := range map[string][]string{"in-a-file": {"--config", config}, "stronger": {"--admin-token", "stronger"}} {
		command, _, err := parseServe(args...)
		if err != nil || command.Admin.AdminToken != want {
			t.Fatalf("%v: want %s, got %+v, %v", args, want, command, err)
		}
		var printed strings.Builder
		if err := command.settings.Print(&printed); err != nil || strings.Contains(printed.String(), want) {
			t.Errorf("--check-config shows the secret: %s %v", &printed, err)
		}
	}
	for want, args := range map[string][]string{
		"is empty": {"--admin-token-file", fixture.File(t, "empty", "\n")},
		"only one": {"--admin-token-file", secret, "--admin-token", "too"},
	} {
		if _, _, err := parseServe(args...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", args, err, want)
		}
	}
}
