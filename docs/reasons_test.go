package docs_test

import (
	"regexp"
	"strings"
	"testing"
)

// C and C# pass reasons on as text, so only TypeScript has a list of its own.
func TestTypeScriptListsEveryReason(t *testing.T) {
	listed := read(t, root+"/sdk/js/src/error.ts")
	reasons := regexp.MustCompile(`Reason = ("\w+")`).FindAllStringSubmatch(read(t, root+"/codec/reason.go"), -1)
	for _, reason := range reasons {
		if !strings.Contains(listed, reason[1]) && reason[1] != `"wrong_key"` { // it pins no key
			t.Errorf("sdk/js/src/error.ts lacks %s", reason[1])
		}
	}
	if len(reasons) == 0 {
		t.Error("found no reasons")
	}
}
