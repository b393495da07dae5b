package main

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/alecthomas/kong"
)

// A flag of serve with the tag secret:"" has a twin, NAME-file, that reads the value from a file.
const secretFileSuffix = "-file"

func isSecret(flag *kong.Flag) bool { return flag.Tag.Has("secret") }

func secretFileFlag(secret *kong.Flag) *kong.Flag {
	help := "Read --" + secret.Name + " from this file."
	twin := &kong.Flag{Group: secret.Group, PlaceHolder: "PATH", Value: &kong.Value{
		Name: secret.Name + secretFileSuffix, Help: help, OrigHelp: help, Tag: &kong.Tag{}, Target: reflect.ValueOf(new(string)).Elem(),
		Mapper: kong.NewRegistry().RegisterDefaults().ForType(reflect.TypeFor[string]()),
	}}
	twin.Flag = twin
	return twin
}

// readSecret takes the secret from its file, unless a stronger source gives the secret itself.
func (s *settings) readSecret(name string) error {
	direct, file := s.given[name], s.given[name+secretFileSuffix]
	if file.source == unset || file.source < direct.source {
		return nil
	}
	if file.source == direct.source {
		return fmt.Errorf("%s and %s: set only one of them", direct.label, file.label)
	}
	secret, err := readSecretFile(fmt.Sprint(file.value))
	if err != nil {
		return fmt.Errorf("%s: %w", file.label, err)
	}
	s.given[name] = setting{file.source, file.label, secret}
	return nil
}

// readSecretFile refuses an empty file, which would otherwise turn off what the secret guards.
func readSecretFile(path string) (string, error) {
	text, err := readTextFile(path)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return text, err
}

func withoutURLPasswords(text string) string {
	return regexp.MustCompile(`://[^/ ]*@`).ReplaceAllString(text, "://…@")
}
