#include "device/shares.h"

#include <string.h>

#include "base/clock.h"

#define RATE_SPAN_MIN_NS (50 * NS_PER_MS)

/* Kept to the end: one that is forgotten and seen again would be counted from its start. */
struct client {
	int64_t id;			  /* first, as the key */
	int64_t engine_ns, engine_cycles; /* the highest seen: drivers may step back for a while */
	uint64_t pass;
};

struct device {
	GHashTable *clients;
	/* The rate of its engines' clock is learnt from the spans in which that ran. */
	int64_t last_cycles, span_cycles;
	uint64_t last_ns, span_ns;
};

/* Of one process on one device. The numbers are NOT_MEASURED until something is known. */
struct account {
	bool is_held, was_reported;
	int64_t engine_ns, engine_cycles, memory_bytes;
	struct gpu_share share, reported;
};

/* Devices and accounts are at their GPU's index plus one, which makes room for NO_GPU. */
struct shares {
	size_t device_count;
	struct device *devices;
	GHashTable *accounts;
	uint64_t pass;
	share_handler *handler;
	void *context;
};

struct shares *shares_new(size_t gpu_count, share_handler *handler, void *context)
{
	struct shares *shares = g_new(struct shares, 1);

	*shares = (struct shares){ .device_count = gpu_count + 1,
				   .devices = g_new0(struct device, gpu_count + 1),
				   .accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
				   .handler = handler,
				   .context = context };
	for (size_t i = 0; i < shares->device_count; i++)
		shares->devices[i].clients =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	return shares;
}

void shares_free(struct shares *shares)
{
	if (!shares)
		return;
	for (size_t i = 0; i < shares->device_count; i++)
		g_hash_table_unref(shares->devices[i].clients);
	g_hash_table_unref(shares->accounts);
	g_free(shares->devices);
	g_free(shares);
}

void shares_begin_pass(struct shares *shares)
{
	shares->pass++;
}

void shares_forget(struct shares *shares, uint32_t process)
{
	g_hash_table_remove(shares->accounts, GUINT_TO_POINTER(process));
}

static struct account *accounts_of(struct shares *shares, uint32_t process)
{
	struct account *accounts = g_hash_table_lookup(shares->accounts, GUINT_TO_POINTER(process));

	if (accounts)
		return accounts;
	accounts = g_new(struct account, shares->device_count);
	for (size_t i = 0; i < shares->device_count; i++)
		accounts[i] = (struct account){ .engine_ns = NOT_MEASURED,
						.engine_cycles = NOT_MEASURED,
						.share = { NOT_MEASURED, NOT_MEASURED, 0, false } };
	g_hash_table_insert(shares->accounts, GUINT_TO_POINTER(process), accounts);
	return accounts;
}

static void add_if_measured(int64_t *total, int64_t term)
{
	if (term != NOT_MEASURED)
		*total = measured_sum(MAX(*total, 0), term);
}

static void follow_clock(struct device *device, const struct holding *holding)
{
	int64_t cycles = holding->client.clock_cycles;

	if (cycles == NOT_MEASURED)
		return;
	if (device->last_ns && cycles >= device->last_cycles) {
		add_if_measured(&device->span_cycles, cycles - device->last_cycles);
		device->span_ns += holding->time_ns - device->last_ns;
	}
	device->last_cycles = cycles;
	device->last_ns = holding->time_ns;
}

/* The first value of an old client is where its count begins. */
static int64_t advance(int64_t *highest, int64_t value, bool is_old)
{
	if (value == NOT_MEASURED)
		return NOT_MEASURED;
	if (*highest == NOT_MEASURED)
		*highest = is_old ? value : 0;

	int64_t step = MAX(value - *highest, 0);

	*highest += step;
	return step;
}

/* False if another descriptor or process has been charged for it in this pass. */
static bool charge_client(struct shares *shares, struct account *account,
			  const struct holding *holding)
{
	struct device *device = &shares->devices[holding->gpu + 1];
	const struct drm_client *seen = &holding->client;
	struct client *client = g_hash_table_lookup(device->clients, &seen->id);

	if (!client) {
		client = g_new(struct client, 1);
		*client = (struct client){ seen->id, NOT_MEASURED, NOT_MEASURED, 0 };
		g_hash_table_add(device->clients, client);
	} else if (client->pass == shares->pass) {
		return false;
	}
	client->pass = shares->pass;
	follow_clock(device, holding);

	int64_t ns = advance(&client->engine_ns, seen->engine_ns, holding->is_old);
	int64_t cycles = advance(&client->engine_cycles, seen->engine_cycles, holding->is_old);

	add_if_measured(&account->engine_ns, ns);
	add_if_measured(&account->engine_cycles, cycles);
	if (ns > 0 || cycles > 0) {
		account->share.work |= WORK_ON_ENGINES;
		account->share.was_busy = true;
	}
	return true;
}

/*
 * KFD's buffers are also in the fdinfo of the client whose address space it took over, and there
 * on every GPU that maps them. Without a pasid, any client of a process with such buffers may be
 * it.
 */
static bool is_counted_by_kfd(const struct drm_client *client, const struct kfd_process *kfd)
{
	if (!kfd || client->pasid == NOT_MEASURED)
		return false;
	return kfd->pasid == NOT_MEASURED ? kfd->uses->len > 0 : kfd->pasid == client->pasid;
}

static void take_drm(struct shares *shares, struct account *account, const struct holding *holding,
		     const struct kfd_process *kfd)
{
	if (holding->is_asleep)
		shares->devices[holding->gpu + 1].last_ns = 0;
	if (holding->gpu == NO_GPU)
		return;
	if (holding->has_client && !charge_client(shares, account, holding))
		return;
	account->is_held = true;
	if (holding->has_client)
		add_if_measured(&account->memory_bytes, is_counted_by_kfd(&holding->client, kfd)
								? 0
								: holding->client.memory_bytes);
}

static void take_kfd(struct account *accounts, const struct kfd_process *kfd)
{
	for (size_t i = 0; i < kfd->uses->len; i++) {
		const struct kfd_use *use = &g_array_index(kfd->uses, struct kfd_use, i);
		struct account *account = &accounts[use->gpu + 1];

		account->is_held = true;
		account->memory_bytes =
			measured_sum(MAX(account->memory_bytes, 0), use->memory_bytes);
		if (use->has_compute_queues)
			account->share.work |= WORK_ON_KFD_QUEUES;
	}
}

/* KFD can use only the GPUs whose render nodes the process has opened. */
static void suspect_kfd(struct account *accounts, const GArray *holdings)
{
	for (size_t i = 0; i < holdings->len; i++) {
		const struct holding *holding = &g_array_index(holdings, struct holding, i);

		if (holding->has_client && holding->client.pasid != NOT_MEASURED)
			accounts[holding->gpu + 1].share.work |= WORK_THROUGH_KFD;
	}
}

/* No driver counts the time of KFD's queues, so that of the engines is only a part. */
static int64_t busy_ns(const struct account *account, const struct device *device)
{
	if (account->share.work & (WORK_ON_KFD_QUEUES | WORK_THROUGH_KFD))
		return NOT_MEASURED;
	if (account->engine_ns != NOT_MEASURED || account->engine_cycles <= 0)
		return MAX(account->engine_ns, account->engine_cycles ? NOT_MEASURED : 0);
	if (device->span_ns < RATE_SPAN_MIN_NS || device->span_cycles <= 0)
		return NOT_MEASURED;

	double ns = (double)account->engine_cycles * (double)device->span_ns /
		    (double)device->span_cycles;

	return ns < 0x1p62 ? (int64_t)ns : NOT_MEASURED;
}

static bool is_same(const struct gpu_share *a, const struct gpu_share *b)
{
	return a->busy_ns == b->busy_ns && a->peak_memory_bytes == b->peak_memory_bytes &&
	       a->work == b->work && a->was_busy == b->was_busy;
}

static void settle(struct shares *shares, struct sharer sharer, int gpu, struct account *account)
{
	struct gpu_share *share = &account->share;

	share->busy_ns = busy_ns(account, &shares->devices[gpu + 1]);
	share->peak_memory_bytes = MAX(share->peak_memory_bytes, account->memory_bytes);
	if (!account->is_held || (account->was_reported && is_same(share, &account->reported)))
		return;
	account->was_reported = true;
	account->reported = *share;
	shares->handler(shares->context, sharer, gpu, share);
}

void shares_update(struct shares *shares, struct sharer sharer, const GArray *holdings,
		   const struct kfd_process *kfd)
{
	struct account *accounts = accounts_of(shares, sharer.process);
	const struct holding *all = (const struct holding *)holdings->data;

	for (size_t i = 0; i < shares->device_count; i++)
		accounts[i].memory_bytes = NOT_MEASURED;
	for (size_t i = 0; i < holdings->len; i++)
		if (all[i].has_client)
			accounts[all[i].gpu + 1].share.was_busy = false;
	for (size_t i = 0; i < holdings->len; i++) {
		struct account *account = &accounts[all[i].gpu + 1];

		if (all[i].kind == HOLDS_DRM) {
			take_drm(shares, account, &all[i], kfd);
		} else if (all[i].kind == HOLDS_NVIDIA) {
			take_drm(shares, account, &all[i], NULL);
			account->is_held = true;
			account->share.work = WORK_THROUGH_NVIDIA;
		} else if (!kfd) {
			suspect_kfd(accounts, holdings);
		}
	}
	if (kfd)
		take_kfd(accounts, kfd);
	for (size_t i = 0; i < shares->device_count; i++) {
		if (kfd)
			accounts[i].share.work &= ~WORK_THROUGH_KFD;
		settle(shares, sharer, (int)i - 1, &accounts[i]);
	}
}
