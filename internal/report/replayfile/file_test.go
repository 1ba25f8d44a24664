package replayfile_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func step(handle wire.Handle, verb wire.Verb) *replayfile.Step {
	return &replayfile.Step{Process: "second", Thread: 2, Act: &replayfile.Step_Op{Op: wire.On(handle, verb)}}
}

func sample() (*replayfile.File, []byte) {
	finding := report.Finding{Kind: "kernel", Title: "WARNING in \"f\"\n}", Detail: "not UTF-8: \xff"}
	file := replayfile.New(finding, "\x1b[2J", &replayfile.Stack{Plugin: "acme", Target: "vm"}, 7).
		With([]*replayfile.Step{
			step(1, &wire.Open{}), step(2, &wire.AllocPd{Context: 1}),
			{Act: &replayfile.Step_Settle{Settle: &replayfile.Empty{}}},
		})
	encoded, _ := file.Encode()
	return file, encoded
}

func load(t *testing.T, data []byte) (*replayfile.File, error) {
	t.Helper()
	path := t.TempDir() + "/replay.json"
	NewWithT(t).Expect(os.WriteFile(path, data, 0o644)).To(Succeed())
	return replayfile.Load(path)
}

func TestAFileReadsBackHoweverItWasSaved(t *testing.T) {
	g := NewWithT(t)
	file, encoded := sample()
	for _, saved := range [][]byte{encoded, append([]byte("\ufeff"),
		bytes.ReplaceAll(encoded, []byte("\n"), []byte("\r\n"))...), bytes.TrimSpace(encoded)} {
		read, err := load(t, saved)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(proto.Equal(read, file)).To(BeTrue())
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	g := NewWithT(t)
	_, encoded := sample()
	for length := 1; length < len(encoded)-1; length++ {
		g.Expect(replayfile.Decode(encoded[:length])).Error().To(MatchError("is truncated"), "%s", encoded[:length])
	}
	edited := func(from, to string) []byte { return bytes.Replace(encoded, []byte(from), []byte(to), 1) }
	for cause, data := range map[string][]byte{
		"object key string, at line 3":     edited(`"version": 1`, `// a note`),
		"is empty":                         nil,
		"is not a replay file: invalid":    []byte("\x7fELF"),
		"is not a replay file: its format": []byte(`{"schema": 1}`),
		"is of version 2, from a newer":    edited(`"version": 1`, `"version": 2, "more": 1`),
		`unknown field "alloc_qd"`:         edited("alloc_pd", "alloc_qd"),
		"step 3 does nothing":              edited(`"settle":{}`, ""),
		"its plugin or its target":         edited("acme", ""),
		"is over the limit of 64 MiB":      append(slices.Clone(encoded), make([]byte, replayfile.MaxBytes)...),
	} {
		g.Expect(load(t, data)).Error().To(MatchError(And(ContainSubstring("replay.json "), ContainSubstring(cause))))
	}
}

func FuzzDecode(f *testing.F) {
	_, encoded := sample()
	f.Add(encoded)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := replayfile.Decode(data)
		if err != nil {
			return
		}
		g := NewWithT(t)
		again, err := file.Encode()
		g.Expect(err).NotTo(HaveOccurred())
		read, err := replayfile.Decode(again)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(proto.Equal(read, file)).To(BeTrue())
	})
}
