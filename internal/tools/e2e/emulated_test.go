package e2e_test

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOutsideProgramsRunOnEachEmulatedDevice(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("testdata/outside-programs.sh")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for _, plugin := range []string{"hns", "mlx5"} {
		t.Run(plugin, func(t *testing.T) {
			t.Parallel()
			rdmacheck(t, "exec", "--plugin", plugin, "--", script).exits(0).
				says("ok: ibv_rc_pingpong", "ok: ibv_srq_pingpong", "ok: ibv_ud_pingpong", "ok: ib_send_bw",
					"ok: ib_write_bw", "ok: ib_read_bw")
		})
	}
}
