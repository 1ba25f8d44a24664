package emitc

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// These act on the process's memory, and call no verb.
var pageCases = []opCase{
	claim("length huge period", func(s *statement, mapping *wire.MapMemory) []string {
		return s.create("map_memory(%s, %t, %s)", literal(mapping.GetLength()), mapping.GetHuge(),
			literal(mapping.GetPeriod()))
	}),
	claim("span"+spanFields, func(s *statement, drop *wire.DropPages) []string {
		return s.try("madvise((void *)(%s), %d, MADV_DONTNEED)", s.ownBytes(drop.GetSpan()), drop.GetSpan().GetLength())
	}),
	claim("", func(s *statement, _ *wire.Fork) []string { return s.create("fork_child()") }),
	claim("span more seed"+spanFields, func(s *statement, fill *wire.Fill) []string {
		return s.guarded(s.withPayload("fill", append([]*wire.Span{fill.GetSpan()}, fill.GetMore()...),
			fill.GetSeed()) + ";")
	}),
	claim("spans seed"+spanFields, func(s *statement, compare *wire.Compare) []string {
		if len(compare.GetSpans()) == 0 {
			return nil
		}
		return s.try("%s", s.withPayload("compare", compare.GetSpans(), compare.GetSeed()))
	}),
}

func (s *statement) withPayload(function string, spans []*wire.Span, seed uint64) string {
	return fmt.Sprintf("%s(%s, %d, %s)", function, s.entries(spans, s.ownBytes), len(spans), literal(seed))
}

const pageHelpers = `//@ SGES\(
#define SGES(...) ((struct ibv_sge[]){ __VA_ARGS__ })
//@ struct memory

// It stays mapped while its handle or a region is left.
struct memory {
	char *start;
	size_t length;
	atomic_int users;
};
//@ map_memory\(

static struct memory *map_memory(size_t length, bool huge, size_t period)
{
	char *start = map_pages(length, huge, period);
	struct memory *memory = start ? malloc(sizeof *memory) : NULL;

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

static void fill(const struct ibv_sge *sges, int count, uint64_t seed)
{
	struct payload payload = { .seed = seed, .high = seed };

	for (int i = 0; i < count; i++)
		for (uint32_t j = 0; j < sges[i].length; j++)
			((uint8_t *)(uintptr_t)sges[i].addr)[j] = next_byte(&payload);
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
