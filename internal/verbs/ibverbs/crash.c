// Prints the libraries' part of the stack when one of them crashes, and then leaves the signal to Go.
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include "watch.h"

const int crashes[CRASHES] = { SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE };

static struct sigaction of_go[NSIG];

// Set while this thread unwinds, which a damaged stack can make crash in turn.
static __thread sigjmp_buf *give_up;

struct walk {
	bool past_handler;
	int printed;
};

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *frame, void *argument)
{
	enum { MOST_FRAMES = 40 };
	struct walk *walk = argument;
	int interrupted;
	char *address = (char *)_Unwind_GetIPInfo(frame, &interrupted);
	char line[256];
	Dl_info found;

	walk->past_handler |= interrupted;
	if (!walk->past_handler || in_plugin(address) || !dladdr(address, &found))
		return _URC_NO_REASON;
	int length = snprintf(line, sizeof line, "%s  #%d %.80s+%#lx%s%.80s\n", walk->printed ? "" : "C stack:\n",
			      walk->printed, basename(found.dli_fname), address - (char *)found.dli_fbase,
			      found.dli_sname ? " in " : "", found.dli_sname ?: "");
	return write(STDERR_FILENO, line, length) > 0 && ++walk->printed < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// After a call through a bad pointer there is no code to unwind, so this goes back to the caller.
static void undo_wild_call(mcontext_t *registers)
{
#ifdef __x86_64__
	Dl_info unused;

	if (!dladdr((void *)registers->gregs[REG_RIP], &unused)) {
		registers->gregs[REG_RIP] = *(greg_t *)registers->gregs[REG_RSP] - 1;
		registers->gregs[REG_RSP] += sizeof(greg_t);
	}
#endif
}

static void on_crash(int signal, siginfo_t *info, void *context)
{
	mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext, as_they_were = *registers;
	sigjmp_buf here;
	sigset_t faults;

	if (give_up)
		siglongjmp(*give_up, 1);
	if (!sigsetjmp(here, true)) {
		give_up = &here;
		sigemptyset(&faults);
		sigaddset(&faults, SIGSEGV);
		sigaddset(&faults, SIGBUS);
		pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
		undo_wild_call(registers);
		_Unwind_Backtrace(print_frame, &(struct walk){ 0 });
		pthread_sigmask(SIG_BLOCK, &faults, NULL);
	}
	give_up = NULL;
	*registers = as_they_were;
	of_go[signal].sa_sigaction(signal, info, context);
}

void print_stack_at_crashes(void)
{
	for (int i = 0; i < CRASHES; i++) {
		struct sigaction *go = &of_go[crashes[i]];

		if (sigaction(crashes[i], NULL, go) == 0 && go->sa_flags & SA_SIGINFO) {
			struct sigaction ours = *go;

			ours.sa_sigaction = on_crash;
			sigaction(crashes[i], &ours, NULL);
		}
	}
}
