package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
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

func TestAReportOpensInEachEncodingThatSaysWhatItIs(t *testing.T) {
	parallel(t)
	run := rdmacheck(t, strings.Fields(passingRun)...).exits(0)
	for _, e := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		saved, err := e.NewEncoder().String(run.file("out/report.json"))
		page := rdmacheck(t, "report", "html", writeFile(t, t.TempDir()+"/report.json", saved)).exits(0)
		page.Expect(page.file("out/summary.md"), err).To(Equal(run.file("out/summary.md")))
	}
}
