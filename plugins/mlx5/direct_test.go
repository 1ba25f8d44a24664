package main

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	. "github.com/onsi/gomega"
)

func TestLayoutsAndFlagsAreThoseOfTheHeader(t *testing.T) {
	source := "#include <stddef.h>\n#include <infiniband/mlx5dv.h>\n"
	for expression, ours := range map[string]uintptr{
		"offsetof(struct mlx5dv_context, flags)":             unsafe.Offsetof(deviceAttr{}.flags),
		"offsetof(struct mlx5dv_context, comp_mask)":         unsafe.Offsetof(deviceAttr{}.mask),
		"offsetof(struct mlx5dv_qp_init_attr, comp_mask)":    unsafe.Offsetof(qpAttr{}.mask),
		"offsetof(struct mlx5dv_qp_init_attr, create_flags)": unsafe.Offsetof(qpAttr{}.createFlags),
		"sizeof(struct mlx5dv_qp_init_attr)":                 unsafe.Sizeof(qpAttr{}),
		"MLX5DV_CONTEXT_FLAGS_PACKET_BASED_CREDIT_MODE":      contextHasPacketCredits,
		"MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS":           maskCreateFlags,
		"MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE":            createWithoutScatterToCQE,
		"MLX5DV_QP_CREATE_PACKET_BASED_CREDIT_MODE":          createWithPacketCredits,
	} {
		source += fmt.Sprintf("_Static_assert(%s == %d, %[1]q);\n", expression, ours)
	}
	compiler := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-x", "c", "-")
	compiler.Stdin = strings.NewReader(source)
	output, err := compiler.CombinedOutput()
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), string(output))
}
