// Opens librdmacm at run time, and calls it.
#include <dlfcn.h>
#include <sys/syscall.h>

#include "cm.h"

static void *library;
// Counts the loads, each of which may put the functions elsewhere.
static unsigned loads;
static __thread bool in_librdmacm;

const char *load_librdmacm(const char *path)
{
	loads++;
	library = dlopen(path, RTLD_LAZY);
	return library ? NULL : dlerror();
}

bool unload_librdmacm(const char *path)
{
	dlclose(library);
	return !dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

// Stands in for glibc's connect, to keep librdmacm from ibacm. That daemon would resolve routes in the kernel's place,
// and the socket to it is never closed.
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
	if (!in_librdmacm)
		return syscall(SYS_connect, fd, address.__sockaddr__, length);
	errno = ECONNREFUSED;
	return -1;
}

static void leave(bool *unused) { in_librdmacm = false; }

#define CALL(watched, type, missing, name, parameters, arguments)           \
	type cm_##name parameters                                           \
	{                                                                   \
		static __thread type(*real) parameters;                     \
		static __thread unsigned found_in;                          \
		if (found_in != loads)                                      \
			real = dlsym(library, "rdma_" #name);               \
		found_in = loads;                                           \
		if (!real) {                                                \
			errno = EOPNOTSUPP;                                 \
			return missing;                                     \
		}                                                           \
		bool in __attribute__((cleanup(leave))) = in_librdmacm = 1; \
		watched;                                                    \
		return real arguments;                                      \
	}
#define CM(...) CALL(WATCHED, __VA_ARGS__)

int cm_close_device(struct ibv_context *context, long *freed)
{
	typeof(ibv_close_device) *close_device = unwatched_dlsym("ibv_close_device");
	struct watch *w = watch();
	long before = w->blocks;

	w->depth++;
	int returned = close_device(context);
	w->depth--;
	*freed = before - w->blocks;
	w->blocks = before;
	return returned;
}

long blocks_of_new_context(struct ibv_device *device)
{
	struct ibv_context *context = ((typeof(ibv_open_device) *)unwatched_dlsym("ibv_open_device"))(device);
	long freed = 0;

	if (context)
		cm_close_device(context, &freed);
	return freed;
}

CALL(, struct ibv_context **, NULL, get_devices, (int *count), (count))
CALL(, void, , free_devices, (struct ibv_context **list), (list))
CM(struct rdma_event_channel *, NULL, create_event_channel, (void), ())
CM(void, , destroy_event_channel, (struct rdma_event_channel *channel), (channel))
CM(int, -1, create_id, (struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context, int space),
	(channel, id, context, space))
CM(int, -1, migrate_id, (struct rdma_cm_id *id, struct rdma_event_channel *channel), (id, channel))
CM(int, -1, destroy_id, (struct rdma_cm_id *id), (id))
CM(int, -1, bind_addr, (struct rdma_cm_id *id, void *address), (id, address))
CM(int, -1, listen, (struct rdma_cm_id *id, int backlog), (id, backlog))
CM(int, -1, resolve_addr, (struct rdma_cm_id *id, void *from, void *to, int timeout_ms), (id, from, to, timeout_ms))
CM(int, -1, set_option, (struct rdma_cm_id *id, int level, int name, void *value, size_t length),
	(id, level, name, value, length))
CM(int, -1, resolve_route, (struct rdma_cm_id *id, int timeout_ms), (id, timeout_ms))
CM(int, -1, create_qp_ex, (struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr), (id, attr))
CM(void, , destroy_qp, (struct rdma_cm_id *id), (id))
CM(int, -1, connect, (struct rdma_cm_id *id, struct rdma_conn_param *param), (id, param))
CM(int, -1, accept, (struct rdma_cm_id *id, struct rdma_conn_param *param), (id, param))
CM(int, -1, reject, (struct rdma_cm_id *id, const void *data, uint8_t length), (id, data, length))
CM(int, -1, establish, (struct rdma_cm_id *id), (id))
CM(int, -1, disconnect, (struct rdma_cm_id *id), (id))
CM(int, -1, get_cm_event, (struct rdma_event_channel *channel, struct rdma_cm_event **event), (channel, event))
CM(int, -1, ack_cm_event, (struct rdma_cm_event *event), (event))
