// Finds the memory that a library shares with its driver or device. No verb tells where that is. But it is whole
// pages, which the library maps or allocates while it makes a queue.
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "watch.h"

static struct {
	_Atomic(void *) start;
	size_t bytes;
} rings[MAX_RINGS];

static bool is_page(void *address) { return address && (size_t)address % 4096 == 0; }

void note_ring(void *start, size_t bytes)
{
	if (watch()->depth == 0 || !watch()->finds_rings || !is_page(start))
		return;
	for (int i = 0; i < MAX_RINGS; i++)
		if (atomic_compare_exchange_strong(&rings[i].start, &(void *){ NULL }, start)) {
			rings[i].bytes = bytes;
			return;
		}
}

void forget_ring(void *start)
{
	for (int i = 0; i < MAX_RINGS && is_page(start); i++)
		if (rings[i].start == start) {
			rings[i].bytes = 0;
			rings[i].start = NULL;
		}
}

void *ring_at(int index, size_t *bytes)
{
	*bytes = rings[index].bytes;
	return rings[index].start;
}

// AddressSanitizer has to see these, if it has been loaded.
__attribute__((weak)) typeof(mmap) __interceptor_mmap;
__attribute__((weak)) typeof(munmap) __interceptor_munmap;

void *mmap(void *hint, size_t bytes, int protection, int flags, int file, off_t offset)
{
	void *start = __interceptor_mmap ? __interceptor_mmap(hint, bytes, protection, flags, file, offset) :
					   (void *)syscall(SYS_mmap, hint, bytes, protection, flags, file, offset);

	// A queue's doorbell registers are mapped only for writing.
	if (protection == (PROT_READ | PROT_WRITE))
		note_ring(start, bytes);
	return start;
}

int munmap(void *start, size_t bytes)
{
	forget_ring(start);
	return __interceptor_munmap ? __interceptor_munmap(start, bytes) : syscall(SYS_munmap, start, bytes);
}
