package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gstruct"
	"github.com/onsi/gomega/types"
)

// keeping matches JSON that has all of the given, and perhaps more fields.
func keeping(stored any) types.GomegaMatcher {
	switch stored := stored.(type) {
	case map[string]any:
		fields := gstruct.Keys{}
		for name, value := range stored {
			fields[name] = keeping(value)
		}
		return gstruct.MatchKeys(gstruct.IgnoreExtras, fields)
	case []any:
		items := []any{}
		for _, item := range stored {
			items = append(items, keeping(item))
		}
		return HaveExactElements(items...)
	}
	return Equal(stored)
}

// The files in testdata are as rdmacheck wrote them. Add new ones, and never change these.
func TestStoredReportsOpenWhole(t *testing.T) {
	g := NewWithT(t)
	paths, err := filepath.Glob("testdata/*/*/report.json")
	g.Expect(paths, err).NotTo(BeEmpty())
	generic := func(data []byte, err error) (value any) {
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(json.Unmarshal(data, &value)).To(Succeed())
		return value
	}
	for _, path := range paths {
		run, err := Load(path)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(generic(json.Marshal(run[0]))).To(keeping(generic(os.ReadFile(path))), path)
	}
}

func TestStoredPartsMerge(t *testing.T) {
	g := NewWithT(t)
	parts, err := LoadParts([]string{"testdata/schema-1/part-1", "testdata/schema-1/part-2"}, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(mustMerge(g, parts)).To(And(
		HaveField("Results", HaveLen(4)), HaveField("Rules", Equal(parts[0].Rules)), HaveField("Command", "run"),
		HaveField("Started", parts[0].Started), HaveField("ExitStatus()", 0),
	))
}
