#include <errno.h>
#include <time.h>

#include "loop.h"

static int64_t monotonic_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

// The library may write to its arguments, so it gets copies.
static int take_step(struct step *step, struct ibv_qp **qp)
{
	if (step->kind == STEP_CREATE) {
		struct ibv_qp_init_attr_ex init = step->init;

		if (!(*qp = create_qp_ex(step->context, &init)))
			return -1;
		tag_qp(*qp, step->handle);
		step->outcome.number = (*qp)->qp_num;
		step->outcome.state = (*qp)->state;
		step->outcome.granted = init.cap;
		return 0;
	}
	if (step->kind == STEP_MODIFY) {
		struct ibv_qp_attr attr = step->attr;

		return ibv_modify_qp(*qp, &attr, step->mask);
	}
	return ibv_destroy_qp(*qp);
}

struct loop_end run_loop(struct step *steps, size_t count, const uint32_t *stop, int64_t now_ns)
{
	int64_t epoch = monotonic_ns() - now_ns;
	struct ibv_qp *qp = NULL;
	uint64_t rounds = 0;

	do {
		for (size_t i = 0; i < count; i++) {
			struct outcome *outcome = &steps[i].outcome;
			unsigned ioctls = ioctls_so_far();
			long blocks = watch()->blocks;

			outcome->start_ns = monotonic_ns() - epoch;
			errno = 0;
			outcome->returned = take_step(&steps[i], &qp);
			outcome->error = errno;
			outcome->end_ns = monotonic_ns() - epoch;
			outcome->ioctls = ioctls_so_far() - ioctls;
			outcome->blocks = watch()->blocks - blocks;
			if (outcome->returned)
				return (struct loop_end){ rounds, i + 1, qp };
		}
		rounds++;
	} while (!__atomic_load_n(stop, __ATOMIC_RELAXED));
	return (struct loop_end){ rounds, count, NULL };
}
