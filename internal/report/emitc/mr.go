package emitc

import (
	"fmt"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var mrCases = []opCase{
	claim("length", func(s *statement, mapping *wire.MapMemory) []string {
		return s.create("map_memory(%s)", literal(mapping.GetLength()))
	}),
	claim("pd length access memory offset", (*statement).regMR),
	claim("pd access memory offset length", (*statement).reregMR),
	claim("", func(s *statement, _ *wire.DeregMr) []string { return s.try("dereg_mr(&%s)", s.own()) }),
	claim("span seed"+spanFields, func(s *statement, fill *wire.Fill) []string {
		span := fill.GetSpan()
		s.checkSpan(span)
		call := fmt.Sprintf("fill(%s, %d, %s);", s.spanAddress(span), span.GetLength(), literal(fill.GetSeed()))
		return s.guarded(call)
	}),
	claim("spans seed"+spanFields, (*statement).compare),
}

// regMR gets the memory in a guard, where fail-nth does not count it.
func (s *statement) regMR(reg *wire.RegMr) []string {
	pd, region := s.need(wire.Object_PD, reg.GetPd()), s.fresh(wire.Object_MR, s.op.GetHandle())
	memory, offset := "map_memory("+literal(reg.GetLength())+")", uint64(0)
	if reg.GetMemory() != 0 {
		s.checkBounds(reg.GetMemory(), reg.GetOffset(), reg.GetLength(), "a region outside its memory")
		memory, offset = "get_memory("+s.need(wire.Object_MEMORY, reg.GetMemory())+")", reg.GetOffset()
	}
	s.guard("(" + region + ".memory = " + memory + ")")
	return s.try("reg_mr(&%s, %s, %s, %s, %s)",
		region, pd, literal(offset), literal(reg.GetLength()), access(reg.GetAccess()))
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
		made.State = max(made.State, rereg.GetLength())
	}
	s.guard(region + ".mr")
	return s.try("rereg_mr(&%s, %s, %s, %s, %s, %s)",
		region, pd, memory, literal(rereg.GetOffset()), literal(rereg.GetLength()), rights)
}

func (s *statement) compare(compare *wire.Compare) []string {
	spans := compare.GetSpans()
	if len(spans) == 0 {
		return nil
	}
	for _, span := range spans {
		s.checkSpan(span)
	}
	return s.try("compare(%s, %d, %s)", s.entries(spans), len(spans), literal(compare.GetSeed()))
}

// checkSpan is for the program's own accesses. A request may overstep, for the device to notice.
func (s *statement) checkSpan(span *wire.Span) {
	s.checkBounds(span.GetMr(), span.GetOffset(), uint64(span.GetLength()), "a fill or compare outside its region")
}

func (s *statement) checkBounds(within wire.Handle, offset, length uint64, cause string) {
	if object := s.made.Get(within); object != nil && (offset > object.State || length > object.State-offset) {
		s.refusal.add(cause)
	}
}

const spanFields = " Span.mr offset length key_flip"

func (s *statement) entries(spans []*wire.Span) string {
	var list []string
	for _, span := range spans {
		list = append(list, fmt.Sprintf("{ %s, %d, %s }", s.spanAddress(span), span.GetLength(), s.key(span, "lkey")))
	}
	return "SGES(" + strings.Join(flow(list, ",", lineWidth), "\n\t") + ")"
}

func (s *statement) spanAddress(span *wire.Span) string {
	address := s.need(wire.Object_MR, span.GetMr()) + ".addr"
	if span.GetOffset() != 0 {
		address += " + " + literal(span.GetOffset())
	}
	return address
}

func (s *statement) key(span *wire.Span, which string) string {
	key := s.need(wire.Object_MR, span.GetMr()) + "." + which
	if span.GetKeyFlip() != 0 {
		key += fmt.Sprintf(" ^ %#x", span.GetKeyFlip())
	}
	return key
}

func access(mask uint32) string {
	flags := []wire.Access{wire.Access_LOCAL_WRITE, wire.Access_REMOTE_WRITE, wire.Access_REMOTE_READ,
		wire.Access_REMOTE_ATOMIC}
	var names []string
	for _, flag := range flags {
		if mask&uint32(flag) != 0 {
			names, mask = append(names, "IBV_ACCESS_"+flag.String()), mask&^uint32(flag)
		}
	}
	if len(names) == len(flags) {
		names = []string{"FULL_ACCESS"}
	}
	if mask != 0 || len(names) == 0 {
		names = append(names, literal(uint64(mask)))
	}
	return strings.Join(names, " | ")
}

const mrHelpers = `//@ FULL_ACCESS
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
		     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
//@ SGES\(
#define SGES(...) ((struct ibv_sge[]){ __VA_ARGS__ })
//@ struct memory

// It stays mapped while its handle or a region is left.
struct memory {
	char *start;
	size_t length;
	atomic_int users;
};
//@ map_memory\(

static struct memory *map_memory(size_t length)
{
	char *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct memory *memory = start == MAP_FAILED ? NULL : malloc(sizeof *memory);

	if (memory)
		*memory = (struct memory){ start, length, 1 };
	else
		warn("mmap of %zu bytes", length);
	return memory;
}
//@ get_memory\(

static struct memory *get_memory(struct memory *memory)
{
	memory->users++;
	return memory;
}
//@ put_memory\b

static int put_memory(struct memory *memory)
{
	if (--memory->users == 0) {
		munmap(memory->start, memory->length);
		free(memory);
	}
	return 0;
}
//@ struct region

// The memory and the keys can outlast the MR.
struct region {
	struct ibv_mr *mr;
	struct memory *memory;
	uintptr_t addr;
	uint32_t lkey, rkey;
};
//@ \breg_mr\(

static int reg_mr(struct region *region, struct ibv_pd *pd, size_t offset, size_t length, unsigned int access)
{
	region->mr = (ibv_reg_mr)(pd, region->memory->start + offset, length, access);
	if (!region->mr) {
		put_memory(region->memory);
		return -1;
	}
	region->lkey = region->mr->lkey;
	region->rkey = region->mr->rkey;
	region->addr = (uintptr_t)region->memory->start + offset;
	return 0;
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
		region->addr = (uintptr_t)memory->start + offset;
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
		region->addr = 0;
		put_memory(region->memory);
	}
	return error;
}
//@ next_byte\(

// A payload comes from a PCG generator and has no zero byte, but that of seed 0 is all zeros.
struct payload {
	uint64_t seed, count, word, high, low;
};

static uint8_t next_byte(struct payload *p)
{
	if (p->seed && p->count++ % 8 == 0) {
		unsigned __int128 state = (unsigned __int128)p->high << 64 | p->low;

		state *= (unsigned __int128)0x2360ed051fc65da4 << 64 | 0x4385df649fccf645;
		state += (unsigned __int128)0x5851f42d4c957f2d << 64 | 0x14057b7ef767814f;
		p->high = state >> 64;
		p->low = state;
		p->word = (p->high ^ p->high >> 32) * 0xda942042e4dd58b5;
		p->word = (p->word ^ p->word >> 48) * (p->low | 1) | 0x0101010101010101;
	} else {
		p->word >>= 8;
	}
	return p->word;
}
//@ fill\(

static void fill(uintptr_t addr, uint32_t length, uint64_t seed)
{
	struct payload payload = { .seed = seed, .high = seed };

	for (uint32_t i = 0; i < length; i++)
		((uint8_t *)addr)[i] = next_byte(&payload);
}
//@ compare\(

static int compare(const struct ibv_sge *sges, int count, uint64_t seed)
{
	struct payload payload = { .seed = seed, .high = seed };
	size_t wrong = 0;

	for (int i = 0; i < count; i++)
		for (uint32_t j = 0; j < sges[i].length; j++)
			wrong += ((uint8_t *)(uintptr_t)sges[i].addr)[j] != next_byte(&payload);
	if (wrong)
		say("%zu bytes differ from the payload", wrong);
	return 0;
}
`
