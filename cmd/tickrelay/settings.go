package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
	"github.com/rs/zerolog"
)

const variablePrefix = "TICKRELAY_"

// settingSource says where a value came from. A greater one overrides a lesser.
type settingSource int

const (
	unset settingSource = iota
	fromFile
	fromVariable
	fromFlag
)

type setting struct {
	source settingSource
	label  string // as the user wrote it: "--tick-rate", "TICKRELAY_TICK_RATE" or "relay.toml: tick_rate"
	value  any    // text, or a list or a table of texts
}

// settings merges the command line, the environment and the configuration file for one command's flags.
type settings struct {
	flags []*kong.Flag
	given map[string]setting // by flag name
}

func variableName(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// onlyAFlag reports whether the flag would make no sense in a configuration file.
func onlyAFlag(name string) bool { return name == "config" || name == "check-config" }

func loadSettings(parsed *kong.Context) (*settings, error) {
	s := &settings{flags: parsed.Selected().Flags, given: map[string]setting{}}
	for _, flag := range s.flags {
		for _, variable := range append(slices.Clone(flag.Envs), variableName(flag.Name)) {
			// Compose and systemd pass on variables that are empty, meaning unset.
			// Kubernetes sets TICKRELAY_PORT to a URL in every pod beside a service named tickrelay.
			if text := strings.TrimSpace(os.Getenv(variable)); text != "" && (flag.Name != "port" || !strings.Contains(text, "://")) {
				s.given[flag.Name] = setting{fromVariable, variable, text}
			}
		}
	}
	for _, step := range parsed.Path {
		if step.Flag != nil {
			s.given[step.Flag.Name] = setting{fromFlag, "--" + step.Flag.Name, parsed.FlagValue(step.Flag)}
		}
	}
	if path, _ := s.given["config"].value.(string); path != "" {
		if err := s.readFile(path); err != nil {
			return nil, err
		}
	}
	var faults []error
	for _, flag := range s.flags {
		if isSecret(flag) {
			faults = append(faults, s.readSecret(flag.Name))
		}
		if given := s.given[flag.Name]; given.source == fromFile || given.source == fromVariable {
			faults = append(faults, checkSetting(flag, given))
		}
	}
	return s, errors.Join(faults...)
}

// warnOfMisspeltVariables is no error, because other commands and other programs use the prefix too.
func (s *settings) warnOfMisspeltVariables(log zerolog.Logger) {
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		if rest, ours := strings.CutPrefix(variable, variablePrefix); ours {
			name := flagSpelling(rest)
			if meant := nearest(name, s.keys()); meant != name && levenshtein.ComputeDistance(name, meant) <= 2 {
				log.Warn().Str("variable", variable).Msgf("unknown variable (did you mean %s?)", variableName(meant))
			}
		}
	}
}

// keys returns the names that a configuration file may have.
func (s *settings) keys() (names []string) {
	for _, flag := range s.flags {
		if !onlyAFlag(flag.Name) {
			names = append(names, flag.Name)
		}
	}
	return names
}

func flagSpelling(key string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(key, "--"), "_", "-"))
}

// checkSetting parses the value on trial, because kong would blame the flag for a variable or a key.
func checkSetting(flag *kong.Flag, given setting) error {
	trial := reflect.New(flag.Target.Type()).Elem()
	if trial.Kind() == reflect.Pointer {
		trial.Set(reflect.New(trial.Type().Elem()))
	}
	text, single := given.value.(string)
	if kind := trial.Kind(); !single && kind != reflect.Slice && kind != reflect.Map {
		return fmt.Errorf("%s: takes a single value, not a list or a table", given.label)
	}
	scanner := kong.Scan().PushTyped(given.value, kong.FlagValueToken)
	err := flag.Mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: scanner}, trial)
	switch {
	case err != nil && trial.Type() == reflect.TypeFor[time.Duration]():
		return fmt.Errorf("%s: expected a duration with a unit, such as 250ms, 30s or 5m, but got %q", given.label, text)
	case err != nil:
		return fmt.Errorf("%s: %w", given.label, err)
	case single && flag.Enum != "" && !flag.EnumMap()[text]:
		return fmt.Errorf("%s: must be one of %s, not %q (did you mean %s?)", given.label, flag.Enum, text, nearest(text, flag.EnumSlice()))
	}
	return nil
}

func (s *settings) resolve(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	return s.given[flag.Name].value, nil
}

// fault reports a bad value, under the name by which it was set.
func (s *settings) fault(flag, format string, args ...any) error {
	label := "--" + flag
	if given, ok := s.given[flag]; ok {
		label = given.label
	}
	return fmt.Errorf("%s: %s", label, fmt.Sprintf(format, args...))
}

// nameOf returns the name of the flag that fills the field.
func (s *settings) nameOf(field reflect.Value) string {
	return flagOfField(s.flags, field).Name
}

func flagOfField(flags []*kong.Flag, field reflect.Value) *kong.Flag {
	return flags[slices.IndexFunc(flags, func(flag *kong.Flag) bool { return flag.Target.Addr().Equal(field.Addr()) })]
}

// print lists the settings that were given, as they were understood.
func (s *settings) print(out io.Writer) error {
	var text strings.Builder
	for _, flag := range s.flags {
		if given, ok := s.given[flag.Name]; ok && !onlyAFlag(flag.Name) {
			value := fmt.Sprintf("%q", withoutURLPasswords(fmt.Sprint(reflect.Indirect(flag.Target))))
			if isSecret(flag) {
				value = "(secret)"
			}
			fmt.Fprintf(&text, "%s = %s (%s)\n", flag.Name, value, [...]string{fromFile: "file", fromVariable: "variable", fromFlag: "flag"}[given.source])
		}
	}
	_, err := io.WriteString(out, text.String()+"the configuration is valid\n")
	return err
}

func nearest(word string, known []string) string {
	return slices.MinFunc(known, func(a, b string) int { return spellingDistance(word, a) - spellingDistance(word, b) })
}

// spellingDistance puts first the names that contain the word: room-size is near to max-room-size.
func spellingDistance(word, name string) int {
	const longest = 100 // the cost is the product of the lengths
	distance := levenshtein.ComputeDistance(strings.ToLower(word[:min(len(word), longest)]), name)
	if len(word) > 3 && strings.Contains(name, word) {
		return distance / 3
	}
	return distance
}
