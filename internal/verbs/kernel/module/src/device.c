// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Devices, contexts and PDs. A context is ours alone: it groups objects, and gets their events. */
#include <net/ipv6.h>
#include <rdma/ib_cache.h>

#include "verbs.h"

/* A table, since an allocation during a probe could be made to fail. */
static struct slot {
	struct ib_device *device;
	struct list_head contexts;
	bool leaving;
} slots[256];

static int add_device(struct ib_device *device)
{
	struct slot *slot, *end = slots + ARRAY_SIZE(slots);

	spin_lock_irq(&rv_lock);
	for (slot = slots; slot < end && slot->device; slot++)
		;
	if (slot < end)
		*slot = (struct slot){ device, LIST_HEAD_INIT(slot->contexts) };
	spin_unlock_irq(&rv_lock);
	if (slot == end)
		return -ENOSPC;
	ib_set_client_data(device, &rv_client, slot);
	return 0;
}

static unsigned int linger;
module_param(linger, uint, 0644);
MODULE_PARM_DESC(linger, "seconds for users to close their contexts when a device is removed");

static DECLARE_WAIT_QUEUE_HEAD(context_left);

static void leave_device(struct rv_context *context)
{
	spin_lock_irq(&rv_lock);
	list_del_init(&context->on_device);
	spin_unlock_irq(&rv_lock);
	wake_up_all(&context_left);
}

/* A consumer may call verbs until it has let go, and this gives our users the time for that. */
static void warn_users(struct slot *slot)
{
	struct rv_context *context;

	spin_lock_irq(&rv_lock);
	list_for_each_entry(context, &slot->contexts, on_device)
		rv_raise_locked(&context->events, 0, IB_EVENT_DEVICE_FATAL);
	spin_unlock_irq(&rv_lock);
	wait_event_idle_timeout(context_left, list_empty_careful(&slot->contexts), linger * HZ);
}

/* A consumer has to let go of everything before this returns. */
static void remove_device(struct ib_device *device, void *data)
{
	struct slot *slot = data;

	spin_lock_irq(&rv_lock);
	slot->leaving = true;
	spin_unlock_irq(&rv_lock);
	warn_users(slot);
	spin_lock_irq(&rv_lock);
	while (!list_empty(&slot->contexts)) {
		struct rv_context *context =
			list_first_entry(&slot->contexts, struct rv_context, on_device);
		struct rv_session *session = context->session;
		u64 handle = context->object.handle;

		kref_get(&session->refs);
		spin_unlock_irq(&rv_lock);
		if (rv_close(session, handle))
			leave_device(context);
		rv_put_session(session);
		cond_resched();
		spin_lock_irq(&rv_lock);
	}
	slot->device = NULL;
	spin_unlock_irq(&rv_lock);
}

struct ib_client rv_client = { .name = KBUILD_MODNAME, .add = add_device, .remove = remove_device };

static void join_device(struct rv_context *context, const char *name)
{
	struct slot *slot;

	spin_lock_irq(&rv_lock);
	for (slot = slots; slot < slots + ARRAY_SIZE(slots) && !context->device; slot++) {
		if (!slot->device || slot->leaving || (*name && strcmp(name, slot->device->name)))
			continue;
		context->device = slot->device;
		list_add(&context->on_device, &slot->contexts);
	}
	spin_unlock_irq(&rv_lock);
}

static int first_routable_gid(struct ib_device *device, u32 port, int gids)
{
	int index;

	/* An address vector has one byte for the index. */
	for (index = 0; index < min(gids, 256); index++) {
		const struct ib_gid_attr *attr = rdma_get_gid_attr(device, port, index);
		bool routable;

		if (IS_ERR(attr))
			continue;
		routable = attr->gid_type == IB_GID_TYPE_ROCE_UDP_ENCAP &&
			   ipv6_addr_v4mapped((const struct in6_addr *)&attr->gid);
		rdma_put_gid_attr(attr);
		if (routable)
			return index;
	}
	return 0;
}

static int describe_port(struct ib_device *device, struct rv_device *to)
{
	struct ib_port_attr port;
	union ib_gid gid;
	int error = ib_query_port(device, to->port, &port);

	if (error)
		return error;
	if (to->gid_index < 0)
		to->gid_index = first_routable_gid(device, to->port, port.gid_tbl_len);
	error = rdma_query_gid(device, to->port, to->gid_index, &gid);
	if (error)
		return error;
	memcpy(to->gid, &gid, sizeof(gid));
	to->lid = port.lid;
	to->mtu = port.active_mtu;
	to->max_message = port.max_msg_sz;
	to->pkeys = port.pkey_tbl_len;
	to->gids = port.gid_tbl_len;
	if (rdma_port_get_link_layer(device, to->port) == IB_LINK_LAYER_ETHERNET)
		to->features |= RV_ETHERNET;
	if (rdma_protocol_iwarp(device, to->port))
		to->features |= RV_IWARP;
	return 0;
}

static void describe(struct ib_device *device, struct rv_device *to)
{
	const struct ib_device_attr *attr = &device->attrs;
	u64 flags = attr->device_cap_flags;

	strscpy(to->name, device->name, sizeof(to->name));
	strscpy(to->pool, rv_pool_name, sizeof(to->pool));
	to->features = (flags & IB_DEVICE_SRQ_RESIZE ? RV_RESIZES_SRQ : 0) |
		       (attr->atomic_cap != IB_ATOMIC_NONE ? RV_ATOMICS : 0) |
		       (flags & IB_DEVICE_AUTO_PATH_MIG ? RV_MIGRATES : 0) |
		       (flags & IB_DEVICE_MEM_MGT_EXTENSIONS ? RV_REGISTERS_FAST : 0) |
		       (attr->kernel_cap_flags & IBK_SG_GAPS_REG ? RV_REGISTERS_GAPS : 0) |
		       (attr->kernel_cap_flags & IBK_INTEGRITY_HANDOVER ? RV_INTEGRITY : 0) |
		       (IS_ENABLED(CONFIG_INFINIBAND_ADDR_TRANS) ? RV_HAS_CM : 0);
	to->vectors = device->num_comp_vectors;
	to->ports = device->phys_port_cnt;
	to->max_mr_size = attr->max_mr_size;
	to->page_sizes = attr->page_size_cap;
	to->max_qp = attr->max_qp;
	to->max_qp_wr = attr->max_qp_wr;
	to->max_sge = min(attr->max_send_sge, attr->max_recv_sge);
	to->max_sge_rd = attr->max_sge_rd;
	to->max_qp_rd_atom = attr->max_qp_rd_atom;
	to->max_qp_init_rd_atom = attr->max_qp_init_rd_atom;
	to->max_cq = attr->max_cq;
	to->max_cqe = attr->max_cqe;
	to->max_cq_count = attr->cq_caps.max_cq_moderation_count;
	to->max_cq_period = attr->cq_caps.max_cq_moderation_period;
	to->max_srq = attr->max_srq;
	to->max_srq_wr = attr->max_srq_wr;
	to->max_srq_sge = attr->max_srq_sge;
	to->max_pd = attr->max_pd;
	to->max_ah = attr->max_ah;
	to->max_mr = attr->max_mr;
	to->max_fast_pages = attr->max_fast_reg_page_list_len;
	to->max_mcast_grp = attr->max_mcast_grp;
	to->max_mcast_qp_attach = attr->max_mcast_qp_attach;
}

static void port_event(struct ib_event_handler *handler, struct ib_event *event)
{
	rv_raise(&container_of(handler, struct rv_context, port_events)->events, 0, event->event);
}

int rv_open(struct rv_job *job)
{
	struct rv_context *context = rv_as(rv_context, job->subject);
	struct rv_device *asked = &job->call.of.device;
	int kind, error;

	if (!memchr(asked->name, 0, sizeof(asked->name)))
		return rv_malformed(job, "the device's name has no end");
	context->session = job->session;
	for (kind = 0; kind < RV_KINDS; kind++)
		INIT_LIST_HEAD(&context->objects[kind]);
	INIT_LIST_HEAD(&context->dma_memory);
	rv_init_events(&context->events);
	join_device(context, asked->name);
	if (!context->device)
		return rv_malformed(job, "the kernel has no device \"%s\"", asked->name);

	describe(context->device, asked);
	error = describe_port(context->device, asked);
	if (error) {
		leave_device(context);
		return rv_report(job, error);
	}
	INIT_IB_EVENT_HANDLER(&context->port_events, context->device, port_event);
	ib_register_event_handler(&context->port_events);
	return 0;
}

int rv_close_context(struct rv_object *object)
{
	struct rv_context *context = rv_as(rv_context, object);
	struct rv_object *pd;
	int error;

	list_for_each_entry(pd, &context->objects[RV_PD], in_context)
		rv_dissolve_pool(rv_as(rv_pd, pd));
	rv_stop_qps(context);
	error = rv_destroy_children(context);
	if (error)
		return error;
	ib_unregister_event_handler(&context->port_events);
	rv_free_qps(context);
	rv_free_memory(context->device, &context->dma_memory);
	leave_device(context);
	return 0;
}

int rv_alloc_pd(struct rv_job *job)
{
	struct rv_pd *pd = rv_as(rv_pd, job->subject);

	rv_init_pool(pd);
	pd->ib = ib_alloc_pd(job->context->device, 0);
	if (IS_ERR(pd->ib))
		return rv_report(job, PTR_ERR(pd->ib));
	pd->local_dma_lkey = pd->ib->local_dma_lkey;
	return 0;
}

int rv_dealloc_pd(struct rv_object *object)
{
	struct ib_pd *pd = rv_as(rv_pd, object)->ib;

	/* The core counts a PD's users, and leaves it to its callers to look, as uverbs does. */
	return atomic_read(&pd->usecnt) ? -EBUSY : ib_dealloc_pd_user(pd, NULL);
}
