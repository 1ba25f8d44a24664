// Stands in for a few verbs, and prints each call. A CQ of 13 entries cannot be
// created; resizing one to 1 raises a signal, to 2 hangs, and to 3 fails.
#include <errno.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

static struct ibv_device first = { .name = "first" }, second = { .name = "second" };

struct ibv_device **ibv_get_device_list(int *count)
{
	static struct ibv_device *list[] = { &first, &second, NULL };

	(void)count;
	return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	printf("open %s\n", device->name);
	return calloc(1, sizeof(struct ibv_context));
}

#define UNUSED __attribute__((unused))

int ibv_query_device(UNUSED struct ibv_context *context, UNUSED struct ibv_device_attr *attr) { return 0; }
int ibv_query_port(UNUSED struct ibv_context *context, UNUSED uint8_t port, UNUSED struct _compat_ibv_port_attr *attr) { return 0; }
int ibv_close_device(UNUSED struct ibv_context *context) { return puts("close") < 0; }
struct ibv_pd *ibv_alloc_pd(UNUSED struct ibv_context *context) { return calloc(1, sizeof(struct ibv_pd)); }

struct ibv_mr *ibv_reg_mr(UNUSED struct ibv_pd *pd, void *addr, size_t length, UNUSED int access)
{
	struct ibv_mr *mr = calloc(1, sizeof *mr);

	mr->addr = addr;
	mr->length = length;
	return mr;
}

int ibv_rereg_mr(struct ibv_mr *mr, int flags, UNUSED struct ibv_pd *pd, void *addr, size_t length, int access)
{
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		mr->addr = addr, mr->length = length;
	return printf("rereg %d %d\n", flags, access) < 0;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	printf("dereg ");
	for (size_t i = 0; i < mr->length; i++)
		printf("%02x", ((uint8_t *)mr->addr)[i]);
	return puts("") < 0;
}

int noisy_munmap(UNUSED void *start, size_t length) { return printf("unmap %zu\n", length) < 0; }

struct ibv_cq *ibv_create_cq(UNUSED struct ibv_context *context, int entries, UNUSED void *user,
			     UNUSED struct ibv_comp_channel *channel, UNUSED int vector)
{
	printf("create %d\n", entries);
	errno = ENOMEM;
	return entries == 13 ? NULL : calloc(1, sizeof(struct ibv_cq));
}

int ibv_resize_cq(UNUSED struct ibv_cq *cq, int entries)
{
	printf("resize %d\n", entries);
#ifdef FAIL_NTH
	// A plain file stands in for the kernel's. The call has two operations that can fail.
	FILE *file = fopen(FAIL_NTH, "r+");
	int nth = fgetc(file) - '0';

	printf("armed with %d\n", nth);
	rewind(file);
	fputc('0' + (nth > 2 ? nth - 2 : 0), file);
	fclose(file);
#endif
	if (entries == 1)
		raise(SIGTERM);
	if (entries == 2)
		pause();
	return entries == 3 ? EINVAL : 0;
}

int ibv_destroy_cq(UNUSED struct ibv_cq *cq) { return puts("destroy") < 0; }
