// Stands in for glibc's allocator in the whole process, so that an allocation
// inside libibverbs or its provider can be made to fail.
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static __thread long successes_left = -1;

long fail_malloc_after(long successes)
{
	long before = successes_left;

	successes_left = successes;
	return before;
}

static bool must_fail(void)
{
	if (successes_left < 0 || successes_left-- > 0)
		return false;
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size) { return must_fail() ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return must_fail() ? NULL : __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return must_fail() ? NULL : __libc_realloc(old, size); }

int posix_memalign(void **memory, size_t alignment, size_t size)
{
	void *block = must_fail() ? NULL : __libc_memalign(alignment, size);

	if (!block)
		return ENOMEM;
	*memory = block;
	return 0;
}
