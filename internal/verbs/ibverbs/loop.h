// Takes QPs through their lives, again and again, within one call from Go.
#include "shim.h"

enum step_kind { STEP_CREATE, STEP_MODIFY, STEP_DESTROY };

// What a step did when it last ran.
struct outcome {
	int returned, error;
	unsigned ioctls;
	long blocks;
	int64_t start_ns, end_ns;
	// These are set by a create.
	uint32_t number;
	enum ibv_qp_state state;
	struct ibv_qp_cap granted;
};

// A modify or a destroy is of the QP that was last created.
struct step {
	enum step_kind kind;
	// For a create:
	uintptr_t handle;
	struct ibv_context *context;
	struct ibv_qp_init_attr_ex init;
	// For a modify:
	struct ibv_qp_attr attr;
	int mask;

	struct outcome outcome;
};

struct loop_end {
	uint64_t rounds;
	// How many steps the last round ran, with the one that failed.
	size_t steps;
	// The QP that a failure left, or NULL.
	struct ibv_qp *left;
};

// Repeats the steps until one fails, or a round ends with *stop set. Times count on from now_ns.
struct loop_end run_loop(struct step *steps, size_t count, const uint32_t *stop, int64_t now_ns);
