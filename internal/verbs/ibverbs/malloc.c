// Stands in for glibc's allocator in the whole process, so that an allocation
// inside libibverbs or its provider can be counted, traced and made to fail.
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <unwind.h>

#include "watch.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

// These are there if AddressSanitizer has been loaded, and then take the place of glibc's.
__attribute__((weak)) typeof(__libc_malloc) __interceptor_malloc;
__attribute__((weak)) typeof(__libc_calloc) __interceptor_calloc;
__attribute__((weak)) typeof(__libc_realloc) __interceptor_realloc;
__attribute__((weak)) typeof(__libc_memalign) __interceptor_memalign;
__attribute__((weak)) typeof(__libc_free) __interceptor_free;

// The sanitizer dies if the kernel refuses it memory for its books, so the watch rests meanwhile.
static int rest(void)
{
	int depth = watch()->depth;

	if (depth > 0) {
		watch()->depth = 1;
		end_watching(NULL);
	}
	return depth;
}

static void resume(int *depth)
{
	if (*depth > 0)
		begin_watching()->depth = *depth;
}

#define HEAP(call) \
	(!__interceptor_malloc ? __libc_##call : ({ int depth __attribute__((cleanup(resume))) = rest(); __interceptor_##call; }))

extern char __executable_start[], etext[];

bool in_plugin(void *address) { return (char *)address >= __executable_start && (char *)address < etext; }

struct walk {
	void **stack;
	int depth;
};

// Keeps the libraries' frames, which lie between our malloc and our call of the verb.
static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *argument)
{
	struct walk *walk = argument;
	void *address = (void *)_Unwind_GetIP(frame);

	if (in_plugin(address))
		return walk->depth > 0 ? _URC_END_OF_STACK : _URC_NO_REASON;
	walk->stack[walk->depth++] = address;
	return walk->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool must_fail(void)
{
	struct watch *w = watch();

	if (w->depth == 0 || w->nth_malloc == 0)
		return false;
	// Unlike backtrace(3), this opens no library and allocates nothing.
	if (w->trace && w->trace->count < MAX_POINTS)
		_Unwind_Backtrace(note_frame, &(struct walk){ w->trace->stacks[w->trace->count++] });
	if (--w->nth_malloc > 0)
		return false;
	errno = ENOMEM;
	return true;
}

static void *counted(void *block, int change)
{
	if (block && watch()->depth > 0)
		watch()->blocks += change;
	return block;
}

void *malloc(size_t size) { return must_fail() ? NULL : counted(HEAP(malloc(size)), 1); }
void *calloc(size_t count, size_t size) { return must_fail() ? NULL : counted(HEAP(calloc(count, size)), 1); }
void *realloc(void *old, size_t size) { return must_fail() ? NULL : counted(HEAP(realloc(old, size)), !old); }
void *memalign(size_t alignment, size_t size) { return must_fail() ? NULL : counted(HEAP(memalign(alignment, size)), 1); }
void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

void free(void *block)
{
	counted(block, -1);
	forget_ring(block);
	HEAP(free(block));
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
	void *block = memalign(alignment, size);

	if (!block)
		return ENOMEM;
	if (alignment >= 4096)
		note_ring(block, size);
	*memory = block;
	return 0;
}

const char *name_address(void *address, unsigned long *offset)
{
	Dl_info found;

	if (!address || !dladdr(address, &found))
		return NULL;
	*offset = (char *)address - (char *)(found.dli_sname ? found.dli_saddr : found.dli_fbase);
	return found.dli_sname ?: basename(found.dli_fname);
}
