// Arms the kernel's fail-nth for just the time of a call.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "watch.h"

static __thread struct watch own;

struct watch *watch(void) { return &own; }

static bool set_fail_nth(unsigned long n)
{
	char text[24];

	return pwrite(own.fail_nth, text, sprintf(text, "%lu", n), 0) > 0;
}

struct watch *begin_watching(void)
{
	if (own.depth++ > 0 || !own.nth_in_kernel)
		return &own;

	// Delivering a signal copies to user memory, and if that fails the process is killed.
	// A crash must still be heard of.
	sigset_t blocked;

	sigfillset(&blocked);
	for (int i = 0; i < CRASHES; i++)
		sigdelset(&blocked, crashes[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, &own.signals);
	if (!set_fail_nth(own.nth_in_kernel)) {
		perror("arm fail-nth");
		_exit(1);
	}
	return &own;
}

// What is left of the count carries over to the op's next call.
void end_watching(struct watch **unused)
{
	if (--own.depth > 0 || !own.nth_in_kernel)
		return;

	int verbs_errno = errno;
	char text[24] = "";

	// The read and the write are user copies too. If either is the one that fails,
	// that has disarmed the thread, and a failed read means that the count was at 1.
	own.nth_in_kernel = pread(own.fail_nth, text, sizeof text - 1, 0) < 0 ? 1 : strtoul(text, NULL, 10);
	if (own.nth_in_kernel)
		set_fail_nth(0);
	pthread_sigmask(SIG_SETMASK, &own.signals, NULL);
	errno = verbs_errno;
}
