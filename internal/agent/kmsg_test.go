package agent

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const record = "4,339,5140900,-,caller=T1;first; line\\x0a\\x09second\n SUBSYSTEM=pci\n"

func TestARecordReadsAsOnTheConsole(t *testing.T) {
	NewWithT(t).Expect(renderRecord(record)).To(Equal("[    5.140900] first; line\n[    5.140900] \tsecond\n"))
}

func FuzzRenderRecord(f *testing.F) {
	f.Add(record)
	f.Fuzz(func(t *testing.T, record string) {
		for line := range strings.Lines(renderRecord(record)) {
			if !strings.HasPrefix(line, "[") || !strings.HasSuffix(line, "\n") {
				t.Fatalf("%q is no console line", line)
			}
		}
	})
}
