package replayfile_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// Users have such files, so those in testdata are never edited. A new field needs a new one.
func TestStoredFilesOpenWholeAndUseEveryField(t *testing.T) {
	g := NewWithT(t)
	paths, err := filepath.Glob("testdata/*.json")
	g.Expect(err).NotTo(HaveOccurred())
	used := map[protoreflect.FullName]bool{}
	for _, path := range paths {
		stored, err := os.ReadFile(path)
		g.Expect(err).NotTo(HaveOccurred())
		file, err := replayfile.Load(path)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(file.Encode()).To(MatchJSON(stored), path)
		g.Expect(protorange.Range(file.ProtoReflect(), func(values protopath.Values) error {
			if field := values.Index(-1).Step.FieldDescriptor(); field != nil {
				used[field.FullName()] = true
			}
			return nil
		})).To(Succeed())
	}

	var unused []protoreflect.FullName
	messages := replayfile.File_internal_report_replayfile_replay_proto.Messages()
	for i := range messages.Len() {
		fields := messages.Get(i).Fields()
		for j := range fields.Len() {
			if name := fields.Get(j).FullName(); !used[name] {
				unused = append(unused, name)
			}
		}
	}
	g.Expect(unused).To(BeEmpty(), "no stored file has these fields")
}

func TestAFileWithNoFunctionStillAsksForItsScan(t *testing.T) {
	g := NewWithT(t)
	file, err := replayfile.Load("testdata/sweep-leak-1.json")
	g.Expect(err).NotTo(HaveOccurred())
	file.Finding.Function = ""
	encoded, err := file.Encode()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(replayfile.Decode(encoded)).
		To(And(HaveField("NeedsScan()", true), HaveField("Finding.Function", "ib_alloc_xrcd_user")))
}
