//@ post_extended\(

enum { ABORT = 1, AS_LISTS = 2, FLAGS_INLINE = 4 };

static inline void build_request(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(qp, wr->imm_data);
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					     wr->wr.atomic.compare_add, wr->wr.atomic.swap);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					       wr->wr.atomic.compare_add);
	case IBV_WR_LOCAL_INV:
		return ibv_wr_local_inv(qp, wr->invalidate_rkey);
	case IBV_WR_BIND_MW:
		return ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(qp, wr->invalidate_rkey);
	default:
		return ibv_wr_send(qp);
	}
}

static inline void set_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr, int options)
{
	bool single = wr->num_sge == 1 && !(options & AS_LISTS);
	const struct ibv_sge *sge = wr->sg_list;
	struct ibv_data_buf parts[wr->num_sge + 1];

	if (!(wr->send_flags & IBV_SEND_INLINE))
		return single ? ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length) :
				ibv_wr_set_sge_list(qp, wr->num_sge, sge);
	if (single)
		return ibv_wr_set_inline_data(qp, (void *)(uintptr_t)sge->addr, sge->length);
	for (int i = 0; i < wr->num_sge; i++)
		parts[i] = (struct ibv_data_buf){ (void *)(uintptr_t)sge[i].addr, sge[i].length };
	ibv_wr_set_inline_data_list(qp, wr->num_sge, parts);
}

// Posts a chain through ibv_wr_*.
static inline int post_extended(struct ibv_qp *base, const struct ibv_send_wr *wr, int options)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(base);

	if (!qp)
		return EOPNOTSUPP;
	for (ibv_wr_start(qp); wr; wr = wr->next) {
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags & ~(options & FLAGS_INLINE ? 0 : IBV_SEND_INLINE);
		build_request(qp, wr);
		if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_BIND_MW)
			continue;
		if (base->qp_type == IBV_QPT_UD)
			ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
		if (base->qp_type == IBV_QPT_XRC_SEND)
			ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
		set_data(qp, wr, options);
	}
	if (!(options & ABORT))
		return ibv_wr_complete(qp);
	ibv_wr_abort(qp);
	return 0;
}
//@ note_binds\(

// A program keeps the key in a window of type 2 up to date, since the next bind names the window by it.
static inline int note_binds(const struct ibv_send_wr *wr)
{
	for (; wr; wr = wr->next)
		if (wr->opcode == IBV_WR_BIND_MW)
			wr->bind_mw.mw->rkey = wr->bind_mw.rkey;
	return 0;
}
//@ poll_extended\(

// Reads only the fields that such a completion has.
static inline void read_completion(struct ibv_cq_ex *cq, struct ibv_wc *wc)
{
	*wc = (struct ibv_wc){ .wr_id = cq->wr_id, .status = cq->status, .qp_num = ibv_wc_read_qp_num(cq) };
	if (wc->status != IBV_WC_SUCCESS) {
		wc->vendor_err = ibv_wc_read_vendor_err(cq);
		return;
	}
	wc->opcode = ibv_wc_read_opcode(cq);
	wc->wc_flags = ibv_wc_read_wc_flags(cq);
	wc->byte_len = ibv_wc_read_byte_len(cq);
	if (!(wc->opcode & IBV_WC_RECV))
		return;
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		wc->imm_data = ibv_wc_read_imm_data(cq);
	if (wc->wc_flags & IBV_WC_WITH_INV)
		wc->invalidated_rkey = ibv_wc_read_invalidated_rkey(cq);
	wc->src_qp = ibv_wc_read_src_qp(cq);
	wc->slid = ibv_wc_read_slid(cq);
	wc->sl = ibv_wc_read_sl(cq);
	wc->dlid_path_bits = ibv_wc_read_dlid_path_bits(cq);
}

// Does as ibv_poll_cq, through ibv_start_poll. times may be NULL.
static inline int poll_extended(struct ibv_cq *base, int most, struct ibv_wc *wc, uint64_t *times)
{
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)base;
	int polled = 0, error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });

	if (!error) {
		do {
			read_completion(cq, &wc[polled]);
			if (times && cq->status == IBV_WC_SUCCESS)
				times[polled] = ibv_wc_read_completion_ts(cq);
		} while (++polled < most && !(error = ibv_next_poll(cq)));
		ibv_end_poll(cq);
	}
	return error && error != ENOENT ? -abs(error) : polled;
}
//@ register_extended\(

// Calls ibv_reg_mr_ex, which is NULL in a library before 59, and so not in older headers either. iova may be NULL.
static inline struct ibv_mr *register_extended(void *verb, struct ibv_pd *pd, void *start, size_t length,
					       const uint64_t *iova, int access)
{
	enum { WITH_IOVA = 1, WITH_ADDRESS = 2 };
	struct {
		size_t length;
		int access;
		uint64_t comp_mask, iova;
		void *addr, *unused[4];
	} attr = { length, access, WITH_ADDRESS | (iova ? WITH_IOVA : 0), iova ? *iova : 0, start, { NULL } };

	if (verb)
		return ((struct ibv_mr *(*)(struct ibv_pd *, void *))verb)(pd, &attr);
	errno = EOPNOTSUPP;
	return NULL;
}
//@ map_pages\(

// Maps zeroed memory, or returns NULL. With a period, so many bytes of shared memory repeat to fill the length.
static inline char *map_pages(size_t length, bool huge, size_t period)
{
	enum { COLLAPSE = 25, READ_WRITE = PROT_READ | PROT_WRITE };
	size_t page = getpagesize(), slack = huge ? page / 8 * page : 0, first = period ? period : length;
	char *room = mmap(NULL, length + slack, period ? PROT_NONE : READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (room == MAP_FAILED)
		return NULL;

	char *start = huge ? room + -(uintptr_t)room % slack : room;
	int file = period ? memfd_create("pages", MFD_CLOEXEC) : -1;
	bool good = !period || !ftruncate(file, period);

	if (huge) {
		munmap(room, start - room);
		munmap(start + length, room + slack - start);
	}
	for (size_t at = 0; period && at < length && good; at += period)
		good = mmap(start + at, period < length - at ? period : length - at, READ_WRITE, MAP_SHARED | MAP_FIXED,
			    file, 0) != MAP_FAILED;
	for (size_t at = 0; huge && at < first && good; at += slack)
		start[at] = 0;
	good = good && (!huge || !madvise(start, first, COLLAPSE));

	int error = errno;

	if (period)
		close(file);
	if (!good)
		munmap(start, length);
	errno = error;
	return good ? start : NULL;
}
//@ struct child

// It ends with its parent too, which has the other end of its pipe.
struct child {
	pid_t pid;
	int pipe;
};

static inline struct child *fork_child(void)
{
	struct child *child = malloc(sizeof *child);
	int ends[2];
	char byte;

	if (!child || pipe2(ends, O_CLOEXEC)) {
		free(child);
		return NULL;
	}
	*child = (struct child){ fork(), ends[1] };
	if (child->pid == 0) {
		close(ends[1]);
		while (read(ends[0], &byte, 1))
			;
		_exit(0);
	}
	close(ends[0]);
	if (child->pid > 0)
		return child;
	close(ends[1]);
	free(child);
	return NULL;
}

static inline int end_child(struct child *child)
{
	kill(child->pid, SIGKILL);
	while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
		;
	close(child->pipe);
	free(child);
	return 0;
}
