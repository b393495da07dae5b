package serve

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/settings"
)

// CompleteFlags adds what follows from serve's definition: the secrets' file flags, and each default in the help.
func CompleteFlags(parser *kong.Kong) error {
	node := serveNode(parser)
	command := node.Target.Addr().Interface().(*Command)
	defaults := reflect.ValueOf(defaultRelayFlags()).Elem()
	for field, value := range reflect.ValueOf(&command.Relay).Elem().Fields() {
		if flag := settings.FlagOfField(node.Flags, value); value.CanInt() && !flag.Tag.Has("otherwise") {
			// Only shown: without HasDefault the field stays zero, and a part of serve can tell that it is unset.
			flag.Default = fmt.Sprint(defaults.FieldByIndex(field.Index))
		}
	}
	for _, flag := range slices.Clone(node.Flags) {
		if preset := shownDefault(flag); preset != "" && flag.PlaceHolder != "" {
			flag.Help += " Default: " + preset + "."
		}
		if settings.IsSecret(flag) {
			node.Flags = slices.Insert(node.Flags, slices.Index(node.Flags, flag)+1, settings.SecretFileFlag(flag))
		}
	}
	return nil
}

func serveNode(parser *kong.Kong) *kong.Node {
	nodes := parser.Model.Children
	return nodes[slices.IndexFunc(nodes, func(node *kong.Node) bool { return node.Name == "serve" })]
}

func shownDefault(flag *kong.Flag) string {
	if flag.Tag.Has("otherwise") {
		return flag.Tag.Get("otherwise")
	}
	return flag.Default
}
