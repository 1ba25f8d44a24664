package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// These are written to the driver's formats, and not captured from it.
const (
	qpTable = "QPN        Size(kB)   PID        State\n" +
		"8          16         412        detached\n" +
		"9          20         412        stable\n" +
		"17         16         kernel     attached-12\n"
	memoryStats = "Loading:               31.25\nTotal:                 64 kB\nFree:                  44 kB\n" +
		"Active:                20 kB\nLocked:                0 kB\nDirty:                 1 Blocks\nClean:          " +
		"       0 Blocks\n"
	pciAddress = "0000:35:00.0"
)

// newSysfs makes the files of a device hns_0. A name that ends in "/" is a folder, which no read survives.
func newSysfs(t *testing.T, deviceDir string, files map[string]string) sysfs {
	g, root := NewWithT(t), t.TempDir()
	g.Expect(os.MkdirAll(root+"/class/infiniband/hns_0", 0o755)).To(Succeed())
	g.Expect(os.Symlink("../../../devices/"+pciAddress, root+"/class/infiniband/hns_0/device")).To(Succeed())
	for name, text := range files {
		path := root + "/kernel/debug/hns_roce/" + deviceDir + "/" + name
		g.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
		if text != "" {
			g.Expect(os.WriteFile(path, []byte(text), 0o644)).To(Succeed())
		}
	}
	return sysfs(root)
}

func contextWith(pool *wire.DcaPool) direct.Context {
	return direct.Context{Device: "hns_0", Pool: pool, Thread: 412}
}

func TestDebugfsIsFoundUnderEitherName(t *testing.T) {
	for _, name := range []string{pciAddress, "hns_0"} {
		g, s := NewWithT(t), newSysfs(t, name,
			map[string]string{"dca/qp": qpTable, "dca/412/mstats": memoryStats, "dca/pool/": ""})
		state, err := s.queryDCA(contextWith(&wire.DcaPool{}), []uint32{9, 5, 8, 17})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(state.GetQps()).To(HaveExactElements(
			And(HaveField("Buffer", wire.DcaQp_ATTACHED), HaveField("Bytes", uint64(20<<10))),
			HaveField("Buffer", wire.DcaQp_ORDINARY), HaveField("Buffer", wire.DcaQp_DETACHED),
			HaveField("Buffer", wire.DcaQp_ATTACHED),
		))
		g.Expect(state.GetUsage()).
			To(And(HaveField("TotalBytes", uint64(64<<10)), HaveField("FreeBytes", uint64(44<<10))))
		g.Expect(s.lacksDCA("hns_0")).To(BeFalse())
	}
}

func TestTheStatisticsOfAPoolThatMayBeEmptyAreNeverRead(t *testing.T) {
	g, s := NewWithT(t), newSysfs(t, pciAddress,
		map[string]string{"dca/qp": qpTable, "dca/412/mstats/": "", "dca/pool/": ""})
	g.Expect(s.queryDCA(contextWith(&wire.DcaPool{}), []uint32{8})).To(HaveField("Usage", BeNil()))
	g.Expect(s.queryDCA(contextWith(&wire.DcaPool{MinBytes: new(uint64(0))}), []uint32{9})).
		To(HaveField("Usage", BeNil()))
	g.Expect(s.queryDCA(contextWith(nil), []uint32{9})).To(HaveField("Usage", BeNil()))
	g.Expect(s.queryDCA(contextWith(&wire.DcaPool{}), []uint32{9})).Error().
		To(MatchError(ContainSubstring("is a directory")))
}

func TestADriverWithoutDCADiffersFromOneThatCannotBeSeen(t *testing.T) {
	g := NewWithT(t)
	without := newSysfs(t, pciAddress, map[string]string{"sw_stat/": ""})
	g.Expect(without.lacksDCA("hns_0")).To(BeTrue())
	g.Expect(without.queryDCA(contextWith(nil), []uint32{8})).
		To(HaveField("Qps", HaveExactElements(HaveField("Buffer", wire.DcaQp_ORDINARY))))

	unseen := newSysfs(t, pciAddress, nil)
	g.Expect(unseen.lacksDCA("hns_0")).To(BeFalse())
	g.Expect(unseen.queryDCA(contextWith(nil), nil)).Error().To(MatchError(errors.ErrUnsupported))
}

func FuzzDebugfs(f *testing.F) {
	for _, seed := range []string{qpTable, memoryStats, "", "QPN\n8 16 1 asleep\n", "QPN\n8 99999999999 1 stable"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		qps, _ := parseQPs(text)
		for _, qp := range qps {
			g.Expect(qp.GetBuffer()).NotTo(Equal(wire.DcaQp_ORDINARY))
		}
		if _, err := parseUsage(text); err == nil {
			g.Expect(text).To(And(ContainSubstring("Total:"), ContainSubstring("Free:")))
		}
	})
}
