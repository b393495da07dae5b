package serve

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/flagvalue"
	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/settings"
	"github.com/tickrelay/tickrelay/relay"
)

var updateConfigPage = flag.Bool("update-config-page", false, "rewrite docs/configuration.md")

// Here ´ stands for a backquote.
const configPageIntroduction = `<!-- Written by ´make docs-config´ from the flags of serve. -->

# Configuration

Each setting of ´tickrelay serve´ has three forms. A flag overrides a variable, which overrides the file.

| Form | Example |
|---|---|
| Flag | ´--tick-rate 30´ |
| Variable; an empty one counts as unset | ´TICKRELAY_TICK_RATE=30´ |
| Key in the TOML file that ´--config´ names | ´tick-rate = 30´ or ´tick_rate = 30´ |

- Sizes are like ´4096´, ´64KiB´ or ´1.5MiB´ (´MB´ is 1,000,000). Durations need a unit: ´250ms´, ´30s´, ´5m´.
- The file has no sections. It is UTF-8, or UTF-16 with a byte-order mark, with any line ends and at most 1 MiB.
  Simple values such as ´30s´ need no quotes. [deploy/tickrelay.toml](../deploy/tickrelay.toml) is a sample.
- A list is ´["a", "b"]´ in the file, and ´a,b´ elsewhere. Relative paths start at the working directory.
- Each secret has a twin that ends in ´-file´. White space around the file's content is dropped, and an empty file is refused.
- An unknown key, or a value out of range, is named, and the exit status is 2. A limit of 0 is refused: none can be turned off.
- ´--check-config´ tries the settings without binding or creating anything. ´--config´ and it are not keys of the file.
`

func configurationPage() string {
	node := serveNode(newParser())
	ranges := map[string]string{}
	for field, value := range reflect.ValueOf(&node.Target.Addr().Interface().(*Command).Relay).Elem().Fields() {
		if value.CanInt() {
			var config relay.Config
			reflect.ValueOf(&config).Elem().FieldByName(field.Name).SetInt(-1)
			_, err := config.WithDefaults()
			bounds := regexp.MustCompile(field.Name + ` must be from (.*), not -1`).FindStringSubmatch(err.Error())[1]
			if value.Type() == reflect.TypeFor[flagvalue.ByteSize]() {
				bounds = flagvalue.WithSizeUnits(bounds)
			}
			ranges[settings.FlagOfField(node.Flags, value).Name] = regexp.MustCompile(`to \d{19}`).ReplaceAllString(bounds, "or more")
		}
	}
	var groups []string
	rows := map[string]string{}
	for _, f := range node.Flags {
		if !slices.Contains(groups, f.Group.Title) {
			groups = append(groups, f.Group.Title)
		}
		help := f.OrigHelp
		if ranges[f.Name] != "" {
			help += " Range: " + ranges[f.Name] + "."
		}
		row := fmt.Sprintf("| `%s` | %s | %s |\n", strings.TrimSpace(f.Name+" "+f.PlaceHolder), shownDefault(f), strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace(help))
		rows[f.Group.Title] += regexp.MustCompile(`--[a-z][a-z-]*[a-z]`).ReplaceAllString(row, "`$0`")
	}
	page := strings.ReplaceAll(configPageIntroduction, "´", "`")
	for _, group := range groups {
		page += "\n## " + group + "\n\n| Setting | Default | Meaning |\n|---|---|---|\n" + rows[group]
	}
	return page
}

func TestConfigurationPageIsCurrent(t *testing.T) {
	const path = "../../../../docs/configuration.md"
	want := configurationPage()
	if *updateConfigPage {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := settings.ReadTextFile(path); err != nil || got != want {
		t.Fatalf("docs/configuration.md is out of date: run make docs-config (%v)", err)
	}
}
