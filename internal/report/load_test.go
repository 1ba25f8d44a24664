package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestLoadNamesWhatIsWrongWithItsInput(t *testing.T) {
	const stored = "testdata/schema-1/run"
	g := NewWithT(t)
	data, err := os.ReadFile(stored + "/report.json")
	g.Expect(err).NotTo(HaveOccurred())
	file := func(text string) []string {
		path := filepath.Join(t.TempDir(), "report.json")
		g.Expect(os.WriteFile(path, []byte(text), 0o644)).To(Succeed())
		return []string{path}
	}
	huge := file("")
	g.Expect(os.Truncate(huge[0], 1<<30)).To(Succeed())
	for says, paths := range map[string][]string{
		"no such file":            {"nowhere"},
		"has no report.json":      {t.TempDir()},
		"it is given twice":       {stored, stored + "/report.json"},
		"is too large":            huge,
		"it is truncated":         file(string(data[:len(data)/2])),
		"it is not a report":      file("<html>"),
		"it has no schema":        file(`{"name": "another tool"}`),
		"names no plugin":         file(`{"schema": 1}`),
		"schema 2, from a newer":  file(`{"schema": 2, "results": {}}`),
		`unknown field "novelty"`: file(`{"schema": 1, "novelty": 1}`),
		`unknown verdict "fine"`:  file(strings.ReplaceAll(string(data), `"pass"`, `"fine"`)),
	} {
		g.Expect(Load(paths...)).Error().To(MatchError(ContainSubstring(says)))
	}
}
