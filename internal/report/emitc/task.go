package emitc

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var taskCases = []opCase{
	claim("ops repeat interval_ns", (*statement).start),
	claim("timeout_ns stop", (*statement).await),
	claim("ns", func(s *statement, sleep *wire.Sleep) []string {
		return []string{"nap(" + s.wait(sleep.GetNs()) + ");"}
	}),
}

// A task is one Start. Tasks are numbered in order, since their handles are used again.
type task struct {
	number           uint32
	handle           wire.Handle
	repeats, awaited bool
	lines            []string
}

func (s *statement) start(start *wire.Start) []string {
	t := &task{number: uint32(len(s.tasks) + 1), handle: s.op.GetHandle(), repeats: start.GetRepeat()}
	s.tasks = append(s.tasks, t)
	variable := s.variable(wire.Object_TASK, t.number)
	for _, op := range start.GetOps() {
		if op.GetStart() != nil || op.GetAwait() != nil {
			s.refusal.add("a start or await within a task")
		}
		t.lines = append(t.lines, s.lines(op, true)...)
	}
	if t.repeats {
		again := fmt.Sprintf("} while (again(&%s, %s));", variable, s.wait(start.GetIntervalNs()))
		t.lines = slices.Concat([]string{"do {"}, indent(t.lines), []string{again})
	}
	return []string{fmt.Sprintf("start(&%s, thread%d);", variable, t.number)}
}

func (s *statement) await(await *wire.Await) []string {
	for _, t := range slices.Backward(s.tasks) {
		if t.handle == s.op.GetHandle() {
			return s.awaitLines(t, await)
		}
	}
	return nil
}

func (p *program) awaitLines(t *task, await *wire.Await) (lines []string) {
	variable := p.variable(wire.Object_TASK, t.number)
	if t.repeats && await.GetStop() {
		lines = append(lines, variable+".stop = true;")
	}
	// An await with no time only looks, and one that does not stop a loop only lets it run.
	t.awaited = t.awaited || await.GetTimeoutNs() > 0 && (await.GetStop() || !t.repeats)
	return append(lines, fmt.Sprintf("TRY(await(&%s, %s));", variable, p.wait(await.GetTimeoutNs())))
}

const taskHelpers = `//@ struct task

struct task {
	void (*body)(void);
	int64_t began;
	atomic_bool running, stop, done;
};

// Gives each round another timing, by up to 4 ms.
static void jitter(void)
{
	if (this_round)
		nap(random() % (1 << this_round % 23));
}

static void *run_task(void *argument)
{
	struct task *task = argument;

	quiet = true;
	task->running = true;
	jitter();
	task->began = now();
	task->body();
	task->done = true;
	return NULL;
}

static void start(struct task *task, void (*body)(void))
{
	pthread_t thread;

	task->body = body;
	if ((errno = pthread_create(&thread, NULL, run_task, task)))
		err(2, "pthread_create");
	pthread_detach(thread);
	while (!task->running)
		sched_yield();
}
//@ again\(

static bool again(struct task *task, int64_t interval)
{
	while (!task->stop && now() < task->began + interval)
		nap(interval < MS ? interval : MS);
	task->began = now();
	return !task->stop;
}
//@ await\(

static int await(struct task *task, int64_t timeout)
{
	for (int64_t deadline = now() + timeout; !task->done && now() < deadline;)
		nap(MS / 5);
	return task->done || !timeout ? 0 : ETIMEDOUT;
}
`
