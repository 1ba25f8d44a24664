// What Go cannot do itself: open the library, reach into unions and macros, and
// stand in for malloc, ioctl and locks.
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "watch.h"

#include "../../ops/ctext/shared.h"

// Returns NULL, or why libibverbs could not be opened.
const char *load_libibverbs(void);

// Does what RDMAV_ALLOW_DISASSOC_DESTROY does, or undoes it.
void allow_destroy_after_loss(bool allowed);

// Counts this thread's calls of ioctl.
unsigned ioctls_so_far(void);

// Returns NULL if the library or the symbol is missing. The library stays loaded.
void *find_function(const char *name, const char *symbol);

// Return the file that holds libibverbs, and the one that holds a context's provider.
const char *library_file(void);
const char *provider_file(struct ibv_context *context);

// A function of fewer arguments ignores the registers that hold the rest.
static inline void *call_for_pointer(void *function, void *a, void *b, void *c)
{
	WATCHED;
	return ((void *(*)(void *, void *, void *))function)(a, b, c);
}

static inline int call_for_int(void *function, void *a, void *b, void *c)
{
	WATCHED;
	return ((int (*)(void *, void *, void *))function)(a, b, c);
}

void *unwatched_dlsym(const char *name);

// Each Go file defines the libibverbs functions that it calls, as jumps into the library that is opened
// at run time. The header's inline functions then work as written.
// The definitions are hidden, or providers would bind to them. A symbol that the
// library lacks fails as a missing feature does.
#define FORWARD(watched, type, missing, name, parameters, arguments) \
	__asm__(".hidden " #name);                                   \
	type(name) parameters                                        \
	{                                                            \
		static _Atomic(type(*) parameters) real;             \
		if (!real && !(real = unwatched_dlsym(#name))) {     \
			errno = EOPNOTSUPP;                          \
			return missing;                              \
		}                                                    \
		watched;                                             \
		return real arguments;                               \
	}
#define POINTER(type, ...) FORWARD(WATCHED, type *, NULL, __VA_ARGS__)
#define STATUS(...) FORWARD(WATCHED, int, EOPNOTSUPP, __VA_ARGS__)
#define VOID(...) FORWARD(WATCHED, void, , __VA_ARGS__)

// This is for a verb that is inline, and may go straight to the provider.
#define INLINE_VERB(type, name, parameters, arguments) \
	static inline type name parameters             \
	{                                              \
		WATCHED;                               \
		return ibv_##name arguments;           \
	}
INLINE_VERB(struct ibv_qp *, create_qp_ex, (struct ibv_context *context, struct ibv_qp_init_attr_ex *attr),
	(context, attr))

// An object carries its handle in its user context, for events to be named by.
static inline void tag_cq(struct ibv_cq *cq, uintptr_t handle) { cq->cq_context = (void *)handle; }
static inline void tag_qp(struct ibv_qp *qp, uintptr_t handle) { qp->qp_context = (void *)handle; }
static inline void tag_srq(struct ibv_srq *srq, uintptr_t handle) { srq->srq_context = (void *)handle; }

static inline uintptr_t event_handle(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return (uintptr_t)event->element.cq->cq_context;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return (uintptr_t)event->element.srq->srq_context;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return (uintptr_t)event->element.qp->qp_context;
	default:
		return 0;
	}
}

static inline void set_immediate(struct ibv_send_wr *wr, uint32_t value) { wr->imm_data = htobe32(value); }
static inline uint32_t get_immediate(const struct ibv_wc *wc) { return be32toh(wc->imm_data); }
static inline uint32_t get_invalidated(const struct ibv_wc *wc) { return wc->invalidated_rkey; }
static inline void set_srq(struct ibv_send_wr *wr, uint32_t number) { wr->qp_type.xrc.remote_srqn = number; }

static inline void set_bind(struct ibv_send_wr *wr, struct ibv_mw *mw, uint32_t key, struct ibv_mw_bind_info info)
{
	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = key;
	wr->bind_mw.bind_info = info;
}

static inline void set_remote(struct ibv_send_wr *wr, uint64_t address, uint32_t key, uint64_t compare_or_add, uint64_t swap)
{
	if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_SEND_WITH_INV) {
		wr->invalidate_rkey = key;
	} else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = address;
		wr->wr.atomic.rkey = key;
		wr->wr.atomic.compare_add = compare_or_add;
		wr->wr.atomic.swap = swap;
	} else {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = key;
	}
}

static inline void set_datagram(struct ibv_send_wr *wr, struct ibv_ah *ah, uint32_t qp, uint32_t qkey)
{
	wr->wr.ud.ah = ah;
	wr->wr.ud.remote_qpn = qp;
	wr->wr.ud.remote_qkey = qkey;
}
