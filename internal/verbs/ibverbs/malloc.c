// Stands in for glibc's allocator in the whole process, so that an allocation
// inside libibverbs or its provider can be counted, traced and made to fail.
#define _GNU_SOURCE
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

extern char __executable_start[], etext[];

static bool in_plugin(void *address) { return (char *)address >= __executable_start && (char *)address < etext; }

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

void *malloc(size_t size) { return must_fail() ? NULL : counted(__libc_malloc(size), 1); }
void *calloc(size_t count, size_t size) { return must_fail() ? NULL : counted(__libc_calloc(count, size), 1); }
void *realloc(void *old, size_t size) { return must_fail() ? NULL : counted(__libc_realloc(old, size), !old); }
void *memalign(size_t alignment, size_t size) { return must_fail() ? NULL : counted(__libc_memalign(alignment, size), 1); }
void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
void free(void *block) { __libc_free(counted(block, -1)); }

int posix_memalign(void **memory, size_t alignment, size_t size)
{
	void *block = memalign(alignment, size);

	if (!block)
		return ENOMEM;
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
