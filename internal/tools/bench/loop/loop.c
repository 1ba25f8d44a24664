// The least that a sweep can be. For each create and each n, it fails the nth kernel
// operation, retries, carries a message and tears down. It looks for no leak, reads no
// log and names no point. It prints the number of points and the seconds that they took.
#include <err.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MUST(holds) ((holds) ? (void)0 : err(1, "%s", #holds))

enum verb { ALLOC_PD, REG_MR, CREATE_CQ, CREATE_SRQ, CREATE_QP, VERBS };
enum { PAYLOAD = 64 };

static struct ibv_device *device;
static struct ibv_gid_entry gid;
static int fail_nth;
static _Alignas(4096) char page[4096];

static void arm(int nth)
{
	char text[16];

	// A write that disarms may be the operation that fails, which disarms too.
	if (pwrite(fail_nth, text, sprintf(text, "%d", nth), 0) < 0 && nth)
		err(1, "arm fail-nth");
}

static bool disarm(void)
{
	char left[16] = "";
	bool injected = pread(fail_nth, left, sizeof left - 1, 0) > 0 && atoi(left) == 0;

	if (!injected)
		arm(0);
	return injected;
}

#define CREATE(verb, object, call)          \
	if (verb == swept) {                \
		arm(nth);                   \
		object = call;              \
		injected = disarm();        \
	}                                   \
	if (!object)                        \
		MUST(object = call)

static void connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024, .dest_qp_num = qp->qp_num,
		.max_dest_rd_atomic = 1, .max_rd_atomic = 1, .min_rnr_timer = 1, .timeout = 18, .retry_cnt = 7, .rnr_retry = 7,
		.ah_attr = { .is_global = 1, .port_num = 1,
			     .grh = { .dgid = gid.gid, .sgid_index = gid.gid_index, .hop_limit = 64 } },
	};

	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					       IBV_QP_MAX_QP_RD_ATOMIC));
}

static void carry(struct ibv_qp *qp, struct ibv_mr *mr, int pattern)
{
	struct ibv_sge from = { (uintptr_t)page, PAYLOAD, mr->lkey }, to = { (uintptr_t)page + PAYLOAD, PAYLOAD, mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &to, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr send = { .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *bad_send;

	memset(page, pattern, PAYLOAD);
	MUST(!(qp->srq ? ibv_post_srq_recv(qp->srq, &receive, &bad_receive) : ibv_post_recv(qp, &receive, &bad_receive)));
	MUST(!ibv_post_send(qp, &send, &bad_send));
	for (int completed = 0; completed < 2;) {
		struct ibv_wc completion;

		if (ibv_poll_cq(qp->send_cq, 1, &completion) == 1) {
			MUST(completion.status == IBV_WC_SUCCESS);
			completed++;
		} else {
			// Spinning would keep an emulated machine's other CPU from doing rxe's work.
			usleep(200);
		}
	}
	MUST(!memcmp(page, page + PAYLOAD, PAYLOAD));
}

static bool trial(enum verb swept, int nth)
{
	struct ibv_context *context;
	struct ibv_pd *pd = NULL;
	struct ibv_mr *mr = NULL;
	struct ibv_cq *cq = NULL;
	struct ibv_srq *srq = NULL;
	struct ibv_qp *qp = NULL;
	bool injected = false;

	MUST(context = ibv_open_device(device));
	CREATE(ALLOC_PD, pd, ibv_alloc_pd(context));
	CREATE(REG_MR, mr, ibv_reg_mr(pd, page, sizeof page, IBV_ACCESS_LOCAL_WRITE));
	CREATE(CREATE_CQ, cq, ibv_create_cq(context, 8, NULL, NULL, 0));
	if (swept == CREATE_SRQ) {
		CREATE(CREATE_SRQ, srq, ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1 } }));
	}
	struct ibv_qp_init_attr attr = { .send_cq = cq, .recv_cq = cq, .srq = srq, .cap = { 4, 4, 1, 1 },
					 .qp_type = IBV_QPT_RC };
	CREATE(CREATE_QP, qp, ibv_create_qp(pd, &attr));

	connect_to_itself(qp);
	carry(qp, mr, nth);

	MUST(!ibv_destroy_qp(qp) && !(srq && ibv_destroy_srq(srq)) && !ibv_destroy_cq(cq));
	MUST(!ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd) && !ibv_close_device(context));
	return injected;
}

static void find_ipv4_gid(void)
{
	struct ibv_context *context;

	MUST(context = ibv_open_device(device));
	for (int index = 0; gid.gid.raw[10] != 0xff; index++)
		MUST(!ibv_query_gid_ex(context, 1, index, &gid, 0));
	MUST(!ibv_close_device(context));
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int points = 0;

	MUST(devices && (device = devices[0]));
	MUST((fail_nth = open("/proc/thread-self/fail-nth", O_RDWR)) >= 0);
	find_ipv4_gid();
	// This one pages the libraries in.
	trial(CREATE_SRQ, 0);

	double began = now();

	for (enum verb swept = 0; swept < VERBS; swept++)
		for (int nth = 1; trial(swept, nth); nth++)
			points++;
	printf("%d points in %f s\n", points, now() - began);
}
