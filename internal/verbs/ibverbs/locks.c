// Stands in for glibc's mutexes and spin locks in the whole process, so that those of libibverbs and its provider can be
// counted, and a thread held up as it releases one.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <time.h>

#include "watch.h"

static int taken(int error)
{
	if (!error && watch()->depth > 0)
		watch()->locks++;
	return error;
}

static int released(int error)
{
	enum { SECOND = 1000000000 };
	struct watch *w = watch();
	struct timespec left = { w->stall_ns / SECOND, w->stall_ns % SECOND };

	if (w->depth == 0)
		return error;
	w->locks--;
	while (w->stall_ns > 0 && clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
		;
	return error;
}

#define COUNTED(as, name, type)                        \
	int name(type *lock)                           \
	{                                              \
		static _Atomic(int (*)(type *)) real;  \
		if (!real)                             \
			real = dlsym(RTLD_NEXT, #name); \
		return as(real(lock));                 \
	}

COUNTED(taken, pthread_mutex_lock, pthread_mutex_t)
COUNTED(taken, pthread_mutex_trylock, pthread_mutex_t)
COUNTED(released, pthread_mutex_unlock, pthread_mutex_t)
COUNTED(taken, pthread_spin_lock, pthread_spinlock_t)
COUNTED(taken, pthread_spin_trylock, pthread_spinlock_t)
COUNTED(released, pthread_spin_unlock, pthread_spinlock_t)
