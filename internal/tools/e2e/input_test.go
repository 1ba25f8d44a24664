package e2e_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestACostlyFileIsRefusedWithinItsMemory(t *testing.T) {
	parallel(t)
	var keys strings.Builder
	for n := range 100_000 {
		fmt.Fprintf(&keys, "k%d: 1\n", n)
	}
	empty := strings.Repeat("{},", 4_000_000) + "{}]}"
	for _, c := range []struct{ words, text, says string }{
		{"report html", `{"schema": 1, "results": [` + empty, "all but empty"},
		{"report merge", `{"schema": 1, "results": [` + empty, "all but empty"},
		{"replay", `{"format": "rdmacheck-replay", "version": 1, "steps": [` + empty, "all but empty"},
		{"run --known", "version: 1\n" + strings.Repeat("a: 1\n", 20_000), `line 3: mapping key "a" already defined`},
		{"run --known", "version: 1\n" + keys.String(), "more than 64 keys"},
	} {
		refused := command(t, "sh", "-c", `ulimit -d 512000; exec "$0" `+c.words+" input", bin+"/rdmacheck")
		writeFile(t, refused.Dir+"/input", c.text)
		refused.exits(2).says(c.says)
	}
}
