// The part of librdmacm's ABI that we use. With it a plugin builds where that library's headers are not installed.
#include <netinet/in.h>

#include "shim.h"

enum { RDMA_PS_TCP = 0x106, RDMA_PS_UDP = 0x111 };
enum { RDMA_OPTION_ID = 0, RDMA_OPTION_ID_ACK_TIMEOUT = 3 };

struct rdma_event_channel {
	int fd;
};

// Only the library allocates one, so the rest is left out. The port lies at one place in each kind of address.
struct rdma_cm_id {
	struct ibv_context *verbs;
	struct rdma_event_channel *channel;
	void *context;
	struct ibv_qp *qp;
	struct sockaddr_in source;
};

struct rdma_conn_param {
	const void *private_data;
	uint8_t private_data_len, responder_resources, initiator_depth, flow_control, retry_count, rnr_retry_count, srq;
	uint32_t qp_num;
};

struct rdma_ud_param {
	const void *private_data;
	uint8_t private_data_len;
	struct ibv_ah_attr ah_attr;
	uint32_t qp_num, qkey;
};

struct rdma_cm_event {
	struct rdma_cm_id *id, *listen_id;
	int event, status;
	union {
		struct rdma_conn_param conn;
		struct rdma_ud_param ud;
	} param;
};

// Returns NULL, or why librdmacm could not be opened.
const char *load_librdmacm(const char *path);

// Says whether the library has gone, with all that it knew.
bool unload_librdmacm(const char *path);

// Gives the blocks of heap that it has freed, and leaves them out of the thread's count.
int cm_close_device(struct ibv_context *context, long *freed);
// Gives the blocks that a context frees which was never used, or 0.
long blocks_of_new_context(struct ibv_device *device);
// These two are not watched. What the library allocates there, it never frees.
struct ibv_context **cm_get_devices(int *count);
void cm_free_devices(struct ibv_context **list);
struct rdma_event_channel *cm_create_event_channel(void);
void cm_destroy_event_channel(struct rdma_event_channel *channel);
int cm_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context, int space);
int cm_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel);
int cm_destroy_id(struct rdma_cm_id *id);
int cm_bind_addr(struct rdma_cm_id *id, void *address);
int cm_listen(struct rdma_cm_id *id, int backlog);
int cm_resolve_addr(struct rdma_cm_id *id, void *from, void *to, int timeout_ms);
int cm_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t length);
int cm_resolve_route(struct rdma_cm_id *id, int timeout_ms);
int cm_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr);
void cm_destroy_qp(struct rdma_cm_id *id);
int cm_connect(struct rdma_cm_id *id, struct rdma_conn_param *param);
int cm_accept(struct rdma_cm_id *id, struct rdma_conn_param *param);
int cm_reject(struct rdma_cm_id *id, const void *data, uint8_t length);
int cm_establish(struct rdma_cm_id *id);
int cm_disconnect(struct rdma_cm_id *id);
int cm_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event);
int cm_ack_cm_event(struct rdma_cm_event *event);
