package failpoints

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const calls = `1f 3 failslab user passed
 __kmalloc_noprof+0x7c
 acme_alloc_cmd+0x11 [acme]
 acme_destroy_qp.isra.0+0x22 [acme]
 uverbs_free_qp+0x33 [ib_uverbs]
 uverbs_destroy_ufile_hw+0x44 [ib_uverbs]
2e 1 fail_usercopy kernel failed
 should_fail_usercopy+0x15
 _copy_to_user+0x1e
 ib_uverbs_handler_UVERBS_METHOD_QUERY_PORT+0x55 [ib_uverbs]
3d 1 fail_make_request user passed
 submit_bio+0x1
4c 2 fail_page_alloc user passed
 __alloc_pages_noprof+0x1b2
 nldev_get_doit+0x66 [ib_core]
 rdma_nl_rcv+0xd [ib_core]
`

func TestEachCallOfTheListIsAnAimInItsVerb(t *testing.T) {
	g := NewWithT(t)
	aims, failed, err := ParseCalls(calls)
	g.Expect(failed, err).To(BeTrue())
	g.Expect(aims).To(HaveExactElements(
		And(HaveField("Key()", "31 3"), HaveField("Verb", "destroy-qp"), HaveField("Point.Kind", wire.Point_SLAB)),
		And(HaveField("ByKernel", true), HaveField("Verb", "other"), HaveField("Point.Stack", HaveLen(2))),
		And(HaveField("Verb", "netlink"), HaveField("Point.Kind", wire.Point_PAGE))))
	g.Expect([]bool{aims[0].Matches("acme_destroy_qp"), aims[0].Matches(aims[0].Label()), aims[0].Passes("acme"),
		aims[0].Destroys()}).To(HaveEach(true))
	g.Expect([]bool{aims[0].Matches("acme"), aims[0].Matches(aims[2].Label()), aims[2].Passes("acme"),
		aims[2].Destroys()}).To(HaveEach(false))

	edited, _, err := ParseCalls(strings.NewReplacer("0x11", "0x19", ".isra.0", "").Replace(calls))
	g.Expect(edited[0].Label(), err).To(Equal(aims[0].Label()))
	g.Expect(ParseCalls("oops\n")).Error().To(HaveOccurred())
}

func TestCommandsAreAimedAtByName(t *testing.T) {
	g := NewWithT(t)
	create := &wire.Command{Name: "CREATE_MKEY", Action: wire.Command_CREATE, Kind: wire.DeviceObject_MR}
	aims, refused := OfCommands([]*wire.Command{create, {Name: "NOP"}, create,
		{Name: "DESTROY_QP", Action: wire.Command_DESTROY, Kind: wire.DeviceObject_QP, Refused: true}})
	g.Expect(refused).To(BeTrue())
	g.Expect(aims).To(HaveExactElements(And(HaveField("Key()", "CREATE_MKEY 2"), HaveField("Verb", "reg-mr")),
		HaveField("Verb", "other"), And(HaveField("Label()", "DESTROY_QP"), HaveField("Verb", "destroy-qp"))))
}

func FuzzParseCalls(f *testing.F) {
	f.Add(calls)
	f.Fuzz(func(t *testing.T, list string) {
		aims, _, _ := ParseCalls(list)
		for _, aim := range aims {
			NewWithT(t).Expect([]string{aim.Label(), aim.Verb, Name(aim.Point)}).To(HaveEach(Not(BeEmpty())))
		}
	})
}
