// Each thread watches its own calls into the library: it counts their heap and locks, and can
// make one of their allocations fail. Nothing that Go does between calls is touched.
#ifndef WATCH_H
#define WATCH_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

enum { MAX_POINTS = 64, MAX_FRAMES = 8, MAX_RINGS = 64 };

struct malloc_trace {
	int count;
	// A stack that is shorter ends with NULL.
	void *stacks[MAX_POINTS][MAX_FRAMES];
};

struct watch {
	// How many calls into the library this thread is inside.
	int depth;
	// Blocks of heap taken less blocks freed.
	long blocks;
	// Locks taken less locks released.
	long locks;
	// How long the thread sleeps after it has released one.
	long stall_ns;
	// Which of the coming mallocs or kernel operations fails, from 1. 0 is none.
	unsigned long nth_malloc, nth_in_kernel;
	// This thread's /proc/thread-self/fail-nth, if nth_in_kernel is set.
	int fail_nth;
	// The pages that the library takes now are for a queue.
	bool finds_rings;
	// If set, each malloc up to the failing one is noted here.
	struct malloc_trace *trace;
	sigset_t signals;
};

struct watch *watch(void);
struct watch *begin_watching(void);
void end_watching(struct watch **);

// Watches from here to the end of the block.
#define WATCHED struct watch *watching __attribute__((cleanup(end_watching))) = begin_watching()

// The signals that end a library's call for good.
enum { CRASHES = 5 };
extern const int crashes[CRASHES];
void print_stack_at_crashes(void);

// These keep the first of a process's rings. An index that has none gives NULL.
void note_ring(void *start, size_t bytes);
void forget_ring(void *start);
void *ring_at(int index, size_t *bytes);

// Says whether code is the program's own, and no library's.
bool in_plugin(void *address);

// Gives the symbol or else the file that holds an address, or NULL outside the libraries.
const char *name_address(void *address, unsigned long *offset);

#endif
