package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/flagvalue"
)

const maxSettingsFile = 1 << 20

// ReadTextFile returns UTF-8 with LF line ends, whichever editor or shell saved the file.
func ReadTextFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxSettingsFile+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxSettingsFile {
		return "", fmt.Errorf("%s is larger than %v", path, flagvalue.ByteSize(maxSettingsFile))
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", fmt.Errorf("%s is not text (save it as UTF-8)", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

// readFile adds the file's settings, beneath those that are there.
func (s *Settings) readFile(path string) error {
	text, err := ReadTextFile(path)
	if err != nil {
		return s.Fault("config", "%v", err)
	}
	table, err := parseTOML(path, text)
	if err != nil {
		return err
	}
	known := s.Keys()
	var faults []error
	spelling := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		name := flagSpelling(key)
		_, section := table[key].(map[string]any)
		switch {
		case !slices.Contains(known, name) && section:
			faults = append(faults, fmt.Errorf("%s: unknown section %q (all keys stand at the top, in no section)", path, key))
		case !slices.Contains(known, name):
			faults = append(faults, fmt.Errorf("%s: unknown key %q (did you mean %s?)", path, key, nearest(name, known)))
		case spelling[name] != "":
			faults = append(faults, fmt.Errorf("%s: %s and %s are the same key", path, spelling[name], key))
		case s.wouldRespell(name, table[key]):
			faults = append(faults, fmt.Errorf("%s: %s: put the value in quotes, or TOML reads it as a number", path, key))
		case s.given[name].source == Unset:
			s.given[name] = setting{FromFile, path + ": " + key, asFlagText(table[key])}
		}
		spelling[name] = key
	}
	return errors.Join(faults...)
}

// wouldRespell reports whether a flag that takes text was given a number that may have been spelt otherwise, as 1.10 for 1.1.
func (s *Settings) wouldRespell(name string, value any) bool {
	flag := s.flags[slices.IndexFunc(s.flags, func(flag *kong.Flag) bool { return flag.Name == name })]
	_, fraction := value.(float64)
	_, whole := value.(int64)
	return flag.Target.Kind() == reflect.String && (fraction || whole && IsSecret(flag))
}

// parseTOML also takes a value as it would follow a flag, such as 30s or :7777, without TOML's quotes.
func parseTOML(path, text string) (map[string]any, error) {
	const mostRepairs = 256 // each costs a pass, and there are fewer keys
	lines := strings.Split(text, "\n")
	for repairs := 0; ; repairs++ {
		var table map[string]any
		err := toml.Unmarshal([]byte(strings.Join(lines, "\n")), &table)
		if err == nil {
			return table, nil
		}
		syntax, ok := errors.AsType[*toml.DecodeError](err)
		if !ok {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		row, _ := syntax.Position()
		line := &lines[min(max(row, 1), len(lines))-1]
		key, value, assigns := strings.Cut(*line, "=")
		// Text that was copied from a web page has no-break spaces, which TOML does not know.
		trimmed := strings.TrimSpace(key)
		if assigns {
			trimmed += "=" + strings.TrimSpace(value)
		}
		if trimmed != *line && repairs < mostRepairs {
			*line = trimmed
			continue
		}
		quoted, bare := quoteBareValue(value)
		switch problem := strings.TrimPrefix(err.Error(), "toml: "); {
		case !assigns:
			return nil, fmt.Errorf("%s: line %d: %s (a line is key = value, or a # comment)", path, row, problem)
		case !bare || repairs == mostRepairs:
			// The value stays out of the message: it may be a secret.
			return nil, fmt.Errorf("%s: line %d, key %q: %s (text goes in straight quotes: \"…\", or '…' if it has backslashes)",
				path, row, strings.TrimSpace(key), problem)
		}
		*line = key + "=" + quoted
	}
}

func quoteBareValue(value string) (quoted string, ok bool) {
	value, _, _ = strings.Cut(strings.ReplaceAll(value, "\t", " "), " #")
	value = strings.TrimSpace(value)
	if value == "" || strings.ContainsAny(value, "\"'“”„‘’`{}#;") || strings.HasPrefix(value, "=") ||
		strings.HasPrefix(value, "[") && !strings.Contains(value, "]:") {
		return "", false
	}
	return "'" + value + "'", true
}

// asFlagText lets a key's value be read exactly as its flag's would be.
func asFlagText(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = asFlagText(value[i])
		}
		return value
	case map[string]any:
		for key := range value {
			value[key] = asFlagText(value[key])
		}
		return value
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return strings.TrimSpace(fmt.Sprint(value))
}
