// Defines the libibverbs functions that we call, each as a jump into the library
// opened at run time. The header's inline functions then work as written.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>

#include "shim.h"

static void *library;

const char *load_libibverbs(void)
{
	library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL);
	return library ? NULL : dlerror();
}

void *find_function(const char *name, const char *symbol)
{
	void *vendor = dlopen(name, RTLD_NOW);

	return vendor ? dlsym(vendor, symbol) : NULL;
}

static const char *file_of(void *code)
{
	Dl_info info;

	return dladdr(code, &info) ? info.dli_fname : "";
}

const char *library_file(void) { return file_of(dlsym(library, "ibv_open_device")); }

const char *provider_file(struct ibv_context *context) { return file_of(context->ops.poll_cq); }

// An inline verb comes here while it is watched.
static void *unwatched_dlsym(const char *name)
{
	int depth = watch()->depth;

	watch()->depth = 0;
	void *function = dlsym(library, name);
	watch()->depth = depth;
	return function;
}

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

// No shortage reaches the search for a device or a GID, which would only pick another.
FORWARD(, struct ibv_device **, NULL, ibv_get_device_list, (int *count), (count))
FORWARD(, void, , ibv_free_device_list, (struct ibv_device **list), (list))
FORWARD(, int, EOPNOTSUPP, _ibv_query_gid_ex,
	(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry, uint32_t flags, size_t size),
	(context, port, index, entry, flags, size))

POINTER(struct ibv_context, ibv_open_device, (struct ibv_device *device), (device))
STATUS(ibv_close_device, (struct ibv_context *context), (context))
STATUS(ibv_query_device, (struct ibv_context *context, struct ibv_device_attr *attr), (context, attr))
STATUS(ibv_query_port, (struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr), (context, port, attr))
STATUS(ibv_get_async_event, (struct ibv_context *context, struct ibv_async_event *event), (context, event))
VOID(ibv_ack_async_event, (struct ibv_async_event *event), (event))

POINTER(struct ibv_pd, ibv_alloc_pd, (struct ibv_context *context), (context))
STATUS(ibv_dealloc_pd, (struct ibv_pd *pd), (pd))
POINTER(struct ibv_mr, ibv_reg_mr, (struct ibv_pd *pd, void *address, size_t length, int access), (pd, address, length, access))
STATUS(ibv_dereg_mr, (struct ibv_mr *mr), (mr))
POINTER(struct ibv_cq, ibv_create_cq,
	(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *channel, int vector),
	(context, entries, user, channel, vector))
STATUS(ibv_resize_cq, (struct ibv_cq *cq, int entries), (cq, entries))
STATUS(ibv_destroy_cq, (struct ibv_cq *cq), (cq))
POINTER(struct ibv_ah, ibv_create_ah, (struct ibv_pd *pd, struct ibv_ah_attr *attr), (pd, attr))
STATUS(ibv_destroy_ah, (struct ibv_ah *ah), (ah))

POINTER(struct ibv_srq, ibv_create_srq, (struct ibv_pd *pd, struct ibv_srq_init_attr *attr), (pd, attr))
STATUS(ibv_modify_srq, (struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask), (srq, attr, mask))
STATUS(ibv_query_srq, (struct ibv_srq *srq, struct ibv_srq_attr *attr), (srq, attr))
STATUS(ibv_destroy_srq, (struct ibv_srq *srq), (srq))

POINTER(struct ibv_qp, ibv_create_qp, (struct ibv_pd *pd, struct ibv_qp_init_attr *attr), (pd, attr))
STATUS(ibv_modify_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask), (qp, attr, mask))
STATUS(ibv_query_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init), (qp, attr, mask, init))
STATUS(ibv_destroy_qp, (struct ibv_qp *qp), (qp))
