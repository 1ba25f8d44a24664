// Stands in for glibc's ioctl, to count each thread's calls into the driver.
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

static __thread unsigned calls;

unsigned ioctls_so_far(void) { return calls; }

int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;

	va_start(rest, request);
	void *argument = va_arg(rest, void *);
	va_end(rest);
	calls++;
	return syscall(SYS_ioctl, fd, request, argument);
}
