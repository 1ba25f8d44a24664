package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// sysfs is the folder in which the kernel's own files are found.
//
// The driver divides by a pool's size to print the file "pool", or a context's
// "mstats", so on x86 reading either oopses if a pool is empty. We never read the
// first, and the second only for a pool that cannot be empty.
type sysfs string

const kernel sysfs = "/sys"

// deviceDir finds the device's folder in debugfs, which newer drivers name by its
// PCI address and older ones by its RDMA name.
func (s sysfs) deviceDir(device string) (dir string, err error) {
	names := []string{device}
	if function, err := os.Readlink(filepath.Join(string(s), "class/infiniband", device, "device")); err == nil {
		names = append(names, filepath.Base(function))
	}
	for _, name := range names {
		dir = filepath.Join(string(s), "kernel/debug/hns_roce", name)
		if _, err = os.Stat(dir); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("seeing DCA takes root and a mounted debugfs (%w): %w", err, errors.ErrUnsupported)
}

func (s sysfs) isHIP08(device string) bool {
	revision, _ := os.ReadFile(filepath.Join(string(s), "class/infiniband", device, "device/revision"))
	return strings.TrimSpace(string(revision)) == "0x21"
}

// lacksDCA reports whether the driver is known to have none. If debugfs cannot be
// seen, queryDCA says so, and the specs are skipped.
func (s sysfs) lacksDCA(device string) bool {
	dir, err := s.deviceDir(device)
	if err == nil {
		_, err = os.Stat(dir + "/dca")
	}
	return dir != "" && errors.Is(err, fs.ErrNotExist)
}

func (s sysfs) queryDCA(x direct.Context, qps []uint32) (*wire.DcaState, error) {
	dir, err := s.deviceDir(x.Device)
	if err != nil {
		return nil, err
	}
	// A device without DCA has no such file, and so only ordinary QPs.
	table, err := os.ReadFile(dir + "/dca/qp")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listed, err := parseQPs(string(table))
	if err != nil {
		return nil, err
	}
	state := &wire.DcaState{}
	for _, number := range qps {
		if listed[number] == nil {
			listed[number] = &wire.DcaQp{}
		}
		state.Qps = append(state.Qps, listed[number])
	}

	// An attached QP shows that the pool has grown, and without a minimum it never shrinks.
	grown := slices.ContainsFunc(state.Qps, func(qp *wire.DcaQp) bool { return qp.GetBuffer() == wire.DcaQp_ATTACHED })
	if !grown || x.Pool == nil || x.Pool.MinBytes != nil {
		return state, nil
	}
	stats, err := os.ReadFile(fmt.Sprintf("%s/dca/%d/mstats", dir, x.Thread))
	if err == nil {
		state.Usage, err = parseUsage(string(stats))
	}
	if err != nil {
		return nil, err
	}
	return state, nil
}

// parseQPs reads rows of "QPN Size(kB) PID State" below a header.
func parseQPs(table string) (map[uint32]*wire.DcaQp, error) {
	qps := map[uint32]*wire.DcaQp{}
	_, rows, _ := strings.Cut(table, "\n")
	for row := range strings.Lines(rows) {
		var number, kib uint32
		var state string
		_, err := fmt.Sscan(row, &number, &kib, new(string), &state)
		qp := &wire.DcaQp{Bytes: uint64(kib) << 10}
		switch {
		case err == nil && state == "detached":
			qp.Buffer = wire.DcaQp_DETACHED
		case err == nil && (state == "stable" || strings.HasPrefix(state, "attached-")):
			qp.Buffer = wire.DcaQp_ATTACHED
		default:
			return nil, fmt.Errorf("dca/qp in debugfs has a row of unknown form: %q", row)
		}
		qps[number] = qp
	}
	return qps, nil
}

func parseUsage(stats string) (*wire.DcaUsage, error) {
	var failure error
	bytesOf := func(label string) uint64 {
		var kib uint32
		_, rest, _ := strings.Cut(stats, "\n"+label)
		if _, err := fmt.Sscanf(rest, " %d kB", &kib); err != nil {
			failure = fmt.Errorf("mstats in debugfs has no size after %q: %w", label, err)
		}
		return uint64(kib) << 10
	}
	usage := &wire.DcaUsage{TotalBytes: bytesOf("Total:"), FreeBytes: bytesOf("Free:")}
	return usage, failure
}
