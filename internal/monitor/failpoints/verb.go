package failpoints

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A known list names an error path by its verb, and must do so whichever program has made the call.

// OtherVerb stands for whatever is in none of [Interfaces], and in no verb of the sweep.
const OtherVerb = "other"

// Interfaces are what a point may lie in besides a verb of the sweep.
func Interfaces() []string { return []string{"netlink", "sysfs", "debugfs", "cm", OtherVerb} }

// entries has the functions through which the RDMA core enters each verb.
var entries = []struct {
	verb      string
	functions *regexp.Regexp
}{
	{"open", named("ib_uverbs_open|ib_uverbs_get_context|METHOD_GET_CONTEXT|METHOD_ASYNC_EVENT_ALLOC")},
	{"alloc-pd", named("ib_uverbs_alloc_pd")},
	{"open-xrcd", named("ib_uverbs_open_xrcd")},
	{"reg-mr", named("ib_uverbs_reg_mr|METHOD_REG_MR")},
	{"rereg-mr", named("ib_uverbs_rereg_mr")},
	{"create-cq", named("ib_uverbs_(ex_)?create_cq|METHOD_CQ_CREATE")},
	{"resize-cq", named("ib_uverbs_resize_cq")},
	{"create-ah", named("ib_uverbs_create_ah")},
	{"create-srq", named("ib_uverbs_create_x?srq|METHOD_SRQ_CREATE")},
	{"resize-srq", named("ib_uverbs_modify_srq")},
	{"query-srq", named("ib_uverbs_query_srq")},
	{"create-qp", named("ib_uverbs_(ex_)?create_qp|METHOD_QP_CREATE")},
	{"modify-qp", named("ib_uverbs_(ex_)?modify_qp")},
	{"query-qp", named("ib_uverbs_query_qp")},
	{"destroy-qp", named("uverbs_free_qp|METHOD_QP_DESTROY|ib_destroy_qp_user")},
	{"destroy-srq", named("uverbs_free_srq|METHOD_SRQ_DESTROY|ib_destroy_srq_user")},
	{"destroy-cq", named("uverbs_free_cq|METHOD_CQ_DESTROY|ib_destroy_cq_user")},
	{"destroy-ah", named("uverbs_free_ah")},
	{"dereg-mr", named("uverbs_free_mr|ib_dereg_mr_user")},
	{"dealloc-pd", named("uverbs_free_pd|ib_dealloc_pd_user")},
	{"close-xrcd", named("uverbs_free_xrcd")},
	{"close", named("uverbs_destroy_ufile_hw|ib_uverbs_close")},
	{"netlink", named("rdma_nl_rcv|netlink_dump")},
	{"debugfs", named("full_proxy_(open|read|write)\\w*")},
	{"sysfs", named("kernfs_fop_\\w+|sysfs_kf_\\w+|configfs_\\w+")},
	{"cm", named("ucma_(open|write|close)|cm_work_handler|cma_work_handler|process_one_req|ib_mad_recv_done")},
}

func named(functions string) *regexp.Regexp {
	return regexp.MustCompile(`^(ib_uverbs_handler_UVERBS_)?(` + functions + `)$`)
}

// verbAround goes by the innermost of those: an object that goes with its process is destroyed all the same.
func verbAround(point *wire.Point) string {
	for _, name := range lists.Map(point.GetStack(), function) {
		for _, entry := range entries {
			if entry.functions.MatchString(name) {
				return entry.verb
			}
		}
	}
	return OtherVerb
}

// irregularVerbs are those that are not called after their command's action and object.
var irregularVerbs = map[string]string{"create-pd": "alloc-pd", "destroy-pd": "dealloc-pd", "create-mr": "reg-mr",
	"destroy-mr": "dereg-mr", "create-xrcd": "open-xrcd", "destroy-xrcd": "close-xrcd", "modify-cq": "resize-cq",
	"modify-srq": "arm-srq", "create-doorbells": "open", "destroy-doorbells": "close"}

func verbOf(command *wire.Command) string {
	verb := strings.ToLower(command.GetAction().String() + "-" + command.GetKind().String())
	if irregular := irregularVerbs[verb]; irregular != "" {
		return irregular
	}
	for _, entry := range entries {
		if entry.verb == verb {
			return verb
		}
	}
	return OtherVerb
}

var ending = regexp.MustCompile(`destroy|dealloc|dereg|_free\b|_free_|release|cleanup|remove|unbind|_close`)

// Destroys reports whether a point lies on the way to an object's end, going by the names on its stack or its verb's.
func (a Aim) Destroys() bool {
	names := append(lists.Map(lists.Keep(a.Point.GetStack(), InModule), function), "_"+a.Verb)
	return slices.ContainsFunc(names, ending.MatchString)
}
