/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The module carries out a plugin's ops through the in-kernel verbs, and reports what they return.
 * Those verbs trust their caller, so it refuses whatever a driver is not made to survive.
 */
#ifndef RV_VERBS_H
#define RV_VERBS_H

#include <linux/hashtable.h>
#include <linux/kfifo.h>
#include <linux/kref.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

#include "abi.h"

/* They stand in the order in which a context's objects are destroyed. */
enum rv_kind {
	RV_GROUP, RV_TRANSFER, RV_QP, RV_CM_ID, RV_AH, RV_SRQ, RV_MR, RV_CQ, RV_CHANNEL, RV_PD,
	RV_CONTEXT, RV_KINDS
};

/* It guards all tables and queues, and is never held across a verb. */
extern spinlock_t rv_lock;

/* A session is an open file, with its handles. */
struct rv_session {
	struct kref refs;
	wait_queue_head_t released;
	DECLARE_HASHTABLE(objects, 8);
};

struct rv_events {
	wait_queue_head_t raised;
	bool overflowed;
	DECLARE_KFIFO(fifo, struct rv_event, 512);
};

struct rv_object {
	u64 handle;
	enum rv_kind kind;
	struct rv_context *context;
	struct hlist_node in_session;
	struct list_head in_context;
	/* The calls that use it, and whether one has it to itself. */
	unsigned int users;
	bool exclusive, unborn;
	/* It cannot go before its holders, where the kernel has no such check. */
	atomic_t holders;
};

struct rv_context {
	struct rv_object object;
	struct rv_session *session;
	struct ib_device *device;
	struct list_head on_device;
	struct list_head objects[RV_KINDS];
	struct ib_event_handler port_events;
	struct rv_events events;
	/* By their pointers. Those that are destroyed stay, since a completion may outlive its QP. */
	DECLARE_HASHTABLE(qps, 6);
	/* What the device reaches by a PD's own key, and so until the context closes. */
	struct list_head dma_memory;
};

struct rv_reference_pool {
	spinlock_t lock;
	struct list_head free, borrowed;
};

struct rv_pd {
	struct rv_object object;
	struct ib_pd *ib;
	u32 local_dma_lkey;
	/* A survey of the pool writes, and a get or a put reads. */
	struct rw_semaphore surveys;
	struct list_head pooled;
	struct rv_reference_pool reference;
};

struct rv_channel {
	struct rv_object object;
	struct rv_events events;
};

struct rv_cq_object {
	struct rv_object object;
	struct ib_cq *ib;
	struct rv_channel *channel;
	enum rv_polling polling;
	/* What it has taken of a CQ of the kernel's pool, or else 0. */
	unsigned int shared_entries;
	/* What the handler has got. */
	DECLARE_KFIFO_PTR(handled, struct rv_completion);
	void *buffer;
	bool overflowed;
};

/* A request has an id or a handler, and the CQ on which it ends has to expect that. */
enum rv_ending { RV_UNDECIDED, RV_WITH_ID, RV_WITH_HANDLER };

struct rv_srq_object {
	struct rv_object object;
	struct ib_srq *ib;
	enum rv_ending ending;
	/* The PD whose pool has made it, if one has. */
	struct rv_pd *lender;
	struct list_head in_pool;
	bool is_free;
};

struct rv_qp_object {
	struct rv_object object;
	struct ib_qp *ib;
	struct hlist_node by_pointer;
	u32 number, max_send_wr, max_recv_wr;
	/* These are NULL once it is destroyed. */
	struct rv_cq_object *send_cq, *recv_cq;
	struct rv_srq_object *srq;
	/* The id that it is tied to, or NULL. */
	struct rv_object *tie;
	bool left_reset, transfers;
};

struct rv_cm_object {
	struct rv_object object;
	struct rv_cm_end *end;
};

struct rv_ah_object {
	struct rv_object object;
	struct ib_ah *ib;
};

/* A scatterlist of pinned pages. */
struct rv_memory {
	struct list_head node;
	struct page **pages;
	struct scatterlist *list;
	/* The pages that are pinned, and the entries of the list before and after its mapping. */
	unsigned int pinned, entries, segments;
};

struct rv_mr_object {
	struct rv_object object;
	struct ib_mr *ib;
	/* All that was ever mapped, since the device keeps a mapping until it gets the next. */
	struct list_head memory;
	bool is_mapped;
	/* A queue may keep the pointer to an MR that it is to register. */
	u64 registered_by;
};

/* A job is one call in progress. */
struct rv_job {
	struct rv_call call;
	struct rv_session *session;
	struct rv_context *context;
	/* What the call's handle and its parent name. */
	struct rv_object *subject, *parent;
	void *items;
	struct rv_entry *entries;
	struct rv_object *used[64];
	unsigned int uses;
};

#define rv_as(type, pointer) container_of(pointer, struct type, object)

/* A handler returns 0 once it has set call.returned, or else one of these. */
__printf(3, 4) int rv_refuse(struct rv_job *job, int error, const char *format, ...);
#define rv_malformed(job, ...) rv_refuse(job, -EINVAL, __VA_ARGS__)
#define rv_unsupported(job, ...) rv_refuse(job, -EOPNOTSUPP, __VA_ARGS__)

static inline int rv_report(struct rv_job *job, long returned)
{
	job->call.returned = returned;
	return 0;
}

/* object.c */
struct rv_object *rv_find(struct rv_session *session, u64 handle);
struct rv_object *rv_use(struct rv_job *job, u64 handle, unsigned int kinds, bool exclusive);
void rv_release_all(struct rv_job *job);
struct rv_object *rv_conceive(struct rv_job *job, u64 handle, enum rv_kind kind, size_t size);
void rv_publish(struct rv_job *job, struct rv_object *object);
void rv_forget(struct rv_session *session, struct rv_object *object);
int rv_destroy(struct rv_job *job);
int rv_destroy_children(struct rv_context *context);
int rv_close(struct rv_session *session, u64 handle);
struct rv_session *rv_new_session(void);
void rv_end_session(struct rv_session *session);
void rv_put_session(struct rv_session *session);

/* event.c */
void rv_init_events(struct rv_events *events);
void rv_raise(struct rv_events *events, u64 object, int type);
void rv_raise_locked(struct rv_events *events, u64 object, int type);
void rv_withdraw(struct rv_events *events, u64 object);
void rv_object_event(struct ib_event *event, void *object);

/* ticket.c */
void rv_init_tickets(void);
struct ib_cqe *rv_take_ticket(struct rv_object *queue, u64 id, bool of_send);
void rv_return_ticket(struct ib_cqe *cqe);
unsigned int rv_tickets_out(struct rv_object *queue, bool of_sends);
void rv_void_tickets(struct rv_object *queue);

/* The files of the objects */
extern struct ib_client rv_client;
void rv_to_completion(struct rv_context *context, const struct ib_wc *wc, struct rv_completion *to);
struct rv_qp_object *rv_qp_at(struct rv_context *context, const struct ib_qp *pointer);
void rv_stop_qps(struct rv_context *context);
void rv_free_qps(struct rv_context *context);
int rv_to_ah_attr(struct rv_job *job, const struct rv_address *from, struct rdma_ah_attr *to);
void rv_from_ah_attr(const struct rdma_ah_attr *from, struct rv_address *to);
bool rv_settle_ending(struct rv_srq_object *srq, enum rv_ending ending);
bool rv_reaches_only_ours(struct rv_context *context, const struct rv_entry *entry);
struct rv_memory *rv_pin(struct rv_job *job, u32 first, u32 count, bool maps);
void rv_keep_until_close(struct rv_context *context, struct rv_memory *memory);
void rv_free_memory(struct ib_device *device, struct list_head *list);
void rv_init_pool(struct rv_pd *pd);
void rv_dissolve_pool(struct rv_pd *pd);
int rv_destroy_on_loan(struct rv_srq_object *srq);
extern const char rv_pool_name[];

/* cm.c */
struct ib_qp *rv_create_tied_qp(struct rv_object *tie, struct ib_pd *pd,
				struct ib_qp_init_attr *init);
int rv_destroy_tied_qp(struct rv_object *tie);

/* reference_pool.c */
int rv_reference_init(struct rv_pd *pd, int count, struct ib_srq_init_attr *attr);
struct ib_srq *rv_reference_get(struct rv_pd *pd);
int rv_reference_put(struct rv_pd *pd, struct ib_srq *srq);
int rv_reference_destroy(struct rv_pd *pd);

typedef int rv_handler(struct rv_job *job);
rv_handler rv_open, rv_get_event, rv_resolve, rv_alloc_pd, rv_create_channel, rv_create_cq,
	rv_resize_cq, rv_moderate_cq, rv_arm_cq, rv_poll, rv_create_srq, rv_modify_srq,
	rv_query_srq, rv_create_qp, rv_modify_qp, rv_query_qp, rv_drain_qp, rv_create_ah, rv_attach,
	rv_post_send, rv_post_recv, rv_alloc_mr, rv_map_mr, rv_map_dma, rv_post_transfer,
	rv_check_transfer, rv_pool_init, rv_pool_get, rv_pool_put, rv_pool_query, rv_pool_destroy,
	rv_pool_forget, rv_create_cm_id, rv_cm_call, rv_get_cm_event, rv_get_cm_request;

/* Each gives the verb's result. */
typedef int rv_destructor(struct rv_object *object);
rv_destructor rv_detach, rv_destroy_transfer, rv_destroy_qp, rv_destroy_ah, rv_destroy_srq,
	rv_dereg_mr, rv_destroy_cq, rv_dealloc_pd, rv_close_context, rv_destroy_cm_id;

extern const size_t rv_group_size, rv_transfer_size;

#endif
