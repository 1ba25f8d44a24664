package emitc

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var mrCases = []opCase{
	claim("pd length access memory offset iova claimed_length extended", (*statement).regMR),
	claim("pd access memory offset length", (*statement).reregMR),
	claim("", func(s *statement, _ *wire.DeregMr) []string { return s.try("dereg_mr(&%s)", s.own()) }),
	claim("spans for_writing flush"+spanFields, func(s *statement, advise *wire.AdviseMr) []string {
		advice := map[bool]string{false: "PREFETCH", true: "PREFETCH_WRITE"}[advise.GetForWriting()]
		flags := map[bool]string{false: "0", true: "IBV_ADVISE_MR_FLAG_FLUSH"}[advise.GetFlush()]
		return s.try("ibv_advise_mr(%s, IBV_ADVISE_MR_ADVICE_%s, %s, %s, %d)", s.own(), advice, flags,
			s.entries(advise.GetSpans(), s.spanAddress), len(advise.GetSpans()))
	}),
}

// regMR gets the memory in a guard, where fail-nth does not count it.
func (s *statement) regMR(reg *wire.RegMr) []string {
	pd, region := s.need(wire.Object_PD, reg.GetPd()), s.fresh(wire.Object_MR, s.op.GetHandle())
	memory, offset := "map_memory("+literal(reg.GetLength())+", false, 0)", uint64(0)
	if reg.GetMemory() != 0 {
		s.checkBounds(reg.GetMemory(), reg.GetOffset(), reg.GetLength(), "a region outside its memory")
		memory, offset = "get_memory("+s.need(wire.Object_MEMORY, reg.GetMemory())+")", reg.GetOffset()
	}
	s.guard("(" + region + ".memory = " + memory + ")")
	iova := "NULL"
	if reg.Iova != nil {
		iova = "&(uint64_t){ " + literal(reg.GetIova()) + " }"
	}
	call := map[bool]string{false: "reg_mr", true: "reg_mr_ex"}[reg.GetExtended()]
	return s.try("%s(&%s, %s, %s, %s, %s, %s)", call, region, pd, literal(offset),
		literal(cmp.Or(reg.GetClaimedLength(), reg.GetLength())), iova, access(reg.GetAccess()))
}

func (s *statement) reregMR(rereg *wire.ReregMr) []string {
	region, pd, memory, rights := s.own(), "NULL", "NULL", "-1"
	if rereg.GetPd() != 0 {
		pd = s.need(wire.Object_PD, rereg.GetPd())
	}
	if rereg.Access != nil {
		rights = access(rereg.GetAccess())
	}
	if rereg.GetMemory() != 0 {
		s.checkBounds(rereg.GetMemory(), rereg.GetOffset(), rereg.GetLength(), "a region outside its memory")
		memory = s.need(wire.Object_MEMORY, rereg.GetMemory())
	}
	// The trace does not say whether the driver took the new length.
	if made := s.made.Get(s.op.GetHandle()); made != nil {
		made.State.length = max(made.State.length, rereg.GetLength())
	}
	s.guard(region + ".mr")
	return s.try("rereg_mr(&%s, %s, %s, %s, %s, %s)",
		region, pd, memory, literal(rereg.GetOffset()), literal(rereg.GetLength()), rights)
}

func (s *statement) checkBounds(within wire.Handle, offset, length uint64, cause string) {
	object := s.made.Get(within)
	if object != nil && (offset > object.State.length || length > object.State.length-offset) {
		s.refusal.add(cause)
	}
}

const spanFields = " Span.mr offset length key_flip window"

func (s *statement) entries(spans []*wire.Span, address func(*wire.Span) string) string {
	if len(spans) == 0 {
		return "NULL"
	}
	var list []string
	for _, span := range spans {
		list = append(list, fmt.Sprintf("{ %s, %d, %s }", address(span), span.GetLength(), s.key(span, "lkey")))
	}
	return "SGES(" + strings.Join(flow(list, ",", lineWidth), "\n\t") + ")"
}

// spanAddress is what a request names a span by. It may overstep, for the device to notice.
func (s *statement) spanAddress(span *wire.Span) string { return s.offsetFrom("addr", span) }

// ownBytes is where a span lies in the process, for the program's own accesses.
func (s *statement) ownBytes(span *wire.Span) string {
	s.checkBounds(span.GetMr(), span.GetOffset(), uint64(span.GetLength()), "a fill or compare outside its region")
	return s.offsetFrom("start", span)
}

func (s *statement) offsetFrom(member string, span *wire.Span) string {
	address := s.need(wire.Object_MR, span.GetMr()) + "." + member
	if span.GetOffset() != 0 {
		address += " + " + literal(span.GetOffset())
	}
	return address
}

func (s *statement) key(span *wire.Span, which string) string {
	key := s.need(wire.Object_MR, span.GetMr()) + "." + which
	if span.GetWindow() != 0 && which == "rkey" {
		key = s.need(wire.Object_MW, span.GetWindow()) + ".rkey"
	}
	if span.GetKeyFlip() != 0 {
		key += fmt.Sprintf(" ^ %#x", span.GetKeyFlip())
	}
	return key
}

func access(mask uint32) string {
	flags := []wire.Access{wire.Access_LOCAL_WRITE, wire.Access_REMOTE_WRITE, wire.Access_REMOTE_READ,
		wire.Access_REMOTE_ATOMIC, wire.Access_MW_BIND, wire.Access_ZERO_BASED, wire.Access_ON_DEMAND}
	const full = 1<<4 - 1
	var names []string
	if mask&full == full {
		names, mask = []string{"FULL_ACCESS"}, mask&^full
	}
	for _, flag := range flags {
		if mask&uint32(flag) != 0 {
			names, mask = append(names, "IBV_ACCESS_"+flag.String()), mask&^uint32(flag)
		}
	}
	if mask != 0 || len(names) == 0 {
		names = append(names, literal(uint64(mask)))
	}
	return strings.Join(names, " | ")
}

const mrHelpers = `//@ FULL_ACCESS
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
		     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
//@ struct region

// The memory and the keys can outlast the MR.
struct region {
	struct ibv_mr *mr;
	struct memory *memory;
	// Where it lies in the process, and what requests name that place by.
	uintptr_t start, addr;
	uint32_t lkey, rkey;
};
//@ keep_region\(

static int keep_region(struct region *region, struct ibv_mr *mr, const char *start, const uint64_t *iova)
{
	if (!(region->mr = mr)) {
		put_memory(region->memory);
		return -1;
	}
	region->lkey = region->mr->lkey;
	region->rkey = region->mr->rkey;
	region->addr = iova ? *iova : (uintptr_t)start;
	region->start = (uintptr_t)start;
	return 0;
}
//@ \breg_mr\(

static int reg_mr(struct region *region, struct ibv_pd *pd, size_t offset, size_t length, const uint64_t *iova,
		  unsigned int access)
{
	char *start = region->memory->start + offset;

	return keep_region(region, iova ? ibv_reg_mr_iova2(pd, start, length, *iova, access) :
					  (ibv_reg_mr)(pd, start, length, access), start, iova);
}
//@ \breg_mr_ex\(

static int reg_mr_ex(struct region *region, struct ibv_pd *pd, size_t offset, size_t length, const uint64_t *iova,
		     unsigned int access)
{
	char *start = region->memory->start + offset;
	void *verb = dlsym(RTLD_DEFAULT, "ibv_reg_mr_ex");

	return keep_region(region, register_extended(verb, pd, start, length, iova, access), start, iova);
}
//@ rereg_mr\(

// A NULL pd or memory, or an access of -1, stays as it is.
static int rereg_mr(struct region *region, struct ibv_pd *pd, struct memory *memory, size_t offset, size_t length,
		    int access)
{
	int flags = (pd ? IBV_REREG_MR_CHANGE_PD : 0) | (memory ? IBV_REREG_MR_CHANGE_TRANSLATION : 0) |
		    (access == -1 ? 0 : IBV_REREG_MR_CHANGE_ACCESS);

	if (ibv_rereg_mr(region->mr, flags, pd, memory ? memory->start + offset : NULL, length, access == -1 ? 0 : access))
		return -1;
	if (memory) {
		memory->users++;
		put_memory(region->memory);
		region->memory = memory;
		region->start = region->addr = (uintptr_t)memory->start + offset;
	}
	region->lkey = region->mr->lkey;
	region->rkey = region->mr->rkey;
	return 0;
}
//@ dereg_mr\(

static int dereg_mr(struct region *region)
{
	int error = region->mr ? ibv_dereg_mr(region->mr) : 0;

	if (!error)
		region->mr = NULL;
	return error;
}
//@ free_region\(

static int free_region(struct region *region)
{
	int error = dereg_mr(region);

	if (!error) {
		region->start = 0;
		put_memory(region->memory);
	}
	return error;
}
`
