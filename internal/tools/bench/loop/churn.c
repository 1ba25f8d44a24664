// The least that plain churn can be: the verbs of qp-churn:rate=0,mix=plain, with the same
// attributes, on as many threads. Each byte of input starts or stops it, in turn. It answers
// a start with an empty line, and a stop with the number of QPs and the nanoseconds they took.
#include <err.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#define MUST(holds) ((holds) ? (void)0 : err(1, "%s", #holds))

enum { WORKERS = 2, PORT = 1, PSN = 1 };

static struct ibv_pd *pd;
static struct ibv_port_attr port;
static struct ibv_gid_entry gid;
static atomic_bool stopped;

static struct worker {
	pthread_t thread;
	struct ibv_cq *cq;
	struct ibv_qp *sink;
	long qps, took;
} workers[WORKERS];

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static struct ibv_qp *create_qp(struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attr = { .send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1 }, .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp;

	MUST(qp = ibv_create_qp(pd, &attr));
	return qp;
}

static void *churn(void *argument)
{
	struct worker *w = argument;
	long began = now();
	struct ibv_qp_attr attr = {
		.port_num = PORT, .path_mtu = port.active_mtu, .dest_qp_num = w->sink->qp_num, .rq_psn = PSN, .sq_psn = PSN,
		.qp_access_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				   IBV_ACCESS_REMOTE_ATOMIC,
		.max_dest_rd_atomic = 1, .max_rd_atomic = 1, .min_rnr_timer = 14, .timeout = 18, .retry_cnt = 7, .rnr_retry = 7,
		.ah_attr = { .is_global = 1, .port_num = PORT,
			     .grh = { .dgid = gid.gid, .sgid_index = gid.gid_index, .hop_limit = 64 } },
	};

	do {
		struct ibv_qp *qp = create_qp(w->cq);

		attr.qp_state = IBV_QPS_INIT;
		MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
		attr.qp_state = IBV_QPS_RTR;
		MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
						       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
		attr.qp_state = IBV_QPS_RTS;
		MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
						       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
		MUST(!ibv_destroy_qp(qp));
		w->qps++;
	} while (!stopped);
	w->took = now() - began;
	return NULL;
}

static void start(struct ibv_device *device)
{
	struct ibv_context *context;

	MUST(context = ibv_open_device(device));
	MUST(!ibv_query_port(context, PORT, &port));
	for (int index = 0; gid.gid.raw[10] != 0xff; index++)
		MUST(!ibv_query_gid_ex(context, PORT, index, &gid, 0));
	MUST(pd = ibv_alloc_pd(context));
	for (struct worker *w = workers; w < workers + WORKERS; w++) {
		*w = (struct worker){ .cq = ibv_create_cq(context, 16, NULL, NULL, 0) };
		MUST(w->cq);
		w->sink = create_qp(w->cq);
	}
	stopped = false;
	for (struct worker *w = workers; w < workers + WORKERS; w++)
		MUST(!pthread_create(&w->thread, NULL, churn, w));
	puts("");
}

static void stop(void)
{
	struct ibv_context *context = pd->context;
	long qps = 0, longest = 0;

	stopped = true;
	for (struct worker *w = workers; w < workers + WORKERS; w++) {
		MUST(!pthread_join(w->thread, NULL));
		qps += w->qps;
		longest = w->took > longest ? w->took : longest;
	}
	for (struct worker *w = workers; w < workers + WORKERS; w++)
		MUST(!ibv_destroy_qp(w->sink) && !ibv_destroy_cq(w->cq));
	MUST(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
	printf("%ld %ld\n", qps, longest);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	MUST(devices && devices[0]);
	setlinebuf(stdout);
	while (getchar() != EOF) {
		start(devices[0]);
		getchar();
		stop();
	}
}
