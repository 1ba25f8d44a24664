// Opens libibverbs and the vendors' libraries at run time.
#include <dlfcn.h>

#include "shim.h"

static void *library;

const char *load_libibverbs(void)
{
	print_stack_at_crashes();
	library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL);
	return library ? NULL : dlerror();
}

void *find_function(const char *name, const char *symbol)
{
	void *vendor = dlopen(name, RTLD_NOW);

	return vendor ? dlsym(vendor, symbol) : NULL;
}

void allow_destroy_after_loss(bool allowed)
{
	// libibverbs reads its environment only once, and shares this with its providers.
	bool *flag = dlsym(library, "verbs_allow_disassociate_destroy");

	if (flag)
		*flag = allowed;
}

static const char *file_of(void *code)
{
	Dl_info info;

	return dladdr(code, &info) ? info.dli_fname : "";
}

const char *library_file(void) { return file_of(dlsym(library, "ibv_open_device")); }

const char *provider_file(struct ibv_context *context) { return file_of(context->ops.poll_cq); }

// An inline verb comes here while it is watched.
void *unwatched_dlsym(const char *name)
{
	int depth = watch()->depth;

	watch()->depth = 0;
	void *function = dlsym(library, name);
	watch()->depth = depth;
	return function;
}
