#include "device/gpu_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <xf86drm.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "device/gpu_driver.h"
#include "device/pci_names.h"

/* The idle time counts whole milliseconds. */
#define RATE_SPAN_MIN_NS (50 * NS_PER_MS)
#define SUSPEND_MARGIN_MS 2000

static const struct gpu_driver *const drivers[] = { &amdgpu_driver, &i915_driver, &xe_driver,
						    &nvidia_driver };

struct gpu_reader {
	struct gpu_access access;
	const struct gpu_driver *driver; /* NULL if it has none of these */
	struct gpu_identity identity;
	bool was_identified_asleep, is_identified;
	struct gpu_sensors last;
	uint64_t last_ns; /* 0 if there is no last reading to compare with */
	int64_t last_suspended_ms;
	uint64_t rest_until_ns;
};

struct gpu_reader *gpu_reader_new(const struct gpu *gpu)
{
	struct gpu_reader *reader = g_new0(struct gpu_reader, 1);

	reader->access = (struct gpu_access){ .gpu = gpu, .node = -1 };
	reader->identity = gpu_bare_identity(gpu);
	return reader;
}

static void close_node(struct gpu_reader *reader)
{
	if (reader->access.library)
		reader->driver->close(&reader->access);
	reader->access.library = NULL;
	close_fd(&reader->access.node);
}

void gpu_reader_free(struct gpu_reader *reader)
{
	if (!reader)
		return;
	close_node(reader);
	g_free(reader);
}

const struct gpu_identity *gpu_reader_identity(const struct gpu_reader *reader)
{
	return &reader->identity;
}

/* A container may show a node under another's name. */
static bool is_node_of(const struct gpu *gpu, const char *name, const struct stat *file)
{
	g_autofree char *expected = attribute_text("%s/drm/%s/dev", gpu->path, name);
	g_autofree char *found =
		g_strdup_printf("%u:%u", major(file->st_rdev), minor(file->st_rdev));

	return S_ISCHR(file->st_mode) && !g_strcmp0(expected, found);
}

static int open_named_node(struct gpu_reader *reader, const char *name)
{
	g_autofree char *path = g_strconcat(DRM_DIR_NAME "/", name, NULL);
	struct stat file;

	if (stat(path, &file))
		return -errno;
	if (!is_node_of(reader->access.gpu, name, &file))
		return -ENOENT;
	if ((reader->access.node = open(path, O_RDWR | O_CLOEXEC)) < 0)
		return -errno;

	/* libdrm_amdgpu crashes if this question fails. */
	drmVersionPtr version = drmGetVersion(reader->access.node);

	if (!version)
		return errno ? -errno : -EIO;
	drmFreeVersion(version);
	return reader->driver->open ? reader->driver->open(&reader->access) : 0;
}

static const char *cure_for(int code)
{
	switch (code) {
	case -EACCES:
		return "run as root, or join the group that owns it";
	case -EPERM:
		return "ask the batch system or the container for this GPU";
	case -ENOENT:
		return "pass /dev/dri into the container as it is";
	default:
		return DRIVER_CURE;
	}
}

static void open_node(struct gpu_reader *reader)
{
	g_autofree char *name = gpu_node_name(reader->access.gpu, "renderD");
	struct gpu_identity *identity = &reader->identity;
	int code = name ? open_named_node(reader, name) : -ENODEV;

	memset(identity->problem, 0, sizeof(identity->problem));
	if (!code)
		return;
	close_node(reader);
	g_snprintf(identity->problem, sizeof(identity->problem),
		   "%s/%s cannot be used (%s), so only sysfs is read: %s", DRM_DIR_NAME,
		   name ? name : "renderD*", g_strerror(-code), cure_for(code));
}

static void find_driver(struct gpu_reader *reader)
{
	struct gpu_identity *identity = &reader->identity;
	struct gpu_identity bare = gpu_bare_identity(reader->access.gpu);
	const char *problem = *bare.driver ? "rankflame has no reader for its driver"
					   : "no driver is bound to it: load one with modprobe";

	if (strcmp(bare.driver, identity->driver) != 0) {
		close_node(reader);
		*reader = (struct gpu_reader){ .access = reader->access, .identity = bare };
	}
	if (reader->is_identified || reader->was_identified_asleep)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(drivers); i++)
		if (!strcmp(drivers[i]->name, identity->driver))
			reader->driver = drivers[i];
	g_strlcpy(identity->problem, reader->driver ? "" : problem, sizeof(identity->problem));
}

static void identify(struct gpu_reader *reader)
{
	struct gpu_identity *identity = &reader->identity;

	if (reader->driver)
		reader->driver->identify(&reader->access, identity);
	if (identity->memory_bytes <= 0)
		identity->memory_bytes = NOT_MEASURED;
	if (*identity->name)
		return;

	g_autofree char *name = pci_name(reader->access.gpu);

	g_strlcpy(identity->name, name, sizeof(identity->name));
}

static int64_t growth(int64_t before, int64_t after)
{
	return before < 0 || after < before ? NOT_MEASURED : after - before;
}

/* The counters stand still while the GPU is suspended, and may start again. */
static void derive_rates(struct gpu_reader *reader, struct gpu_sensors *sensors, uint64_t time_ns)
{
	int64_t suspended_ms =
		attribute_number("%s/power/runtime_suspended_time", reader->access.gpu->path);
	bool can_compare = reader->last_ns && suspended_ms == reader->last_suspended_ms;
	int64_t span_us = (int64_t)(time_ns - reader->last_ns) / NS_PER_US;
	int64_t idle_us = measured_product(growth(reader->last.idle_ms, sensors->idle_ms), 1000);
	int64_t energy_uj = growth(reader->last.energy_uj, sensors->energy_uj);
	struct gpu_reading *reading = &sensors->reading;

	if (can_compare && time_ns - reader->last_ns < RATE_SPAN_MIN_NS)
		return;
	if (can_compare && idle_us != NOT_MEASURED) {
		reading->load_pct = 100 - measured_quotient(100 * MIN(idle_us, span_us), span_us);
		reading->is_load_a_bound = true;
	}
	if (can_compare && energy_uj != NOT_MEASURED)
		reading->power_mw = measured_quotient(measured_product(energy_uj, 1000), span_us);
	reader->last = *sensors;
	reader->last_ns = time_ns;
	reader->last_suspended_ms = suspended_ms;
}

static struct gpu_reading read_sensors(struct gpu_reader *reader)
{
	struct gpu_sensors sensors = { NO_READING, NOT_MEASURED, NOT_MEASURED };
	uint64_t time_ns = now_ns();

	if (!reader->driver || !reader->driver->read)
		return NO_READING;
	reader->driver->read(&reader->access, &sensors);
	derive_rates(reader, &sensors, time_ns);
	/* Firmware answers with all ones for a sensor that it lacks. */
	if (sensors.reading.load_pct > 100)
		sensors.reading.load_pct = NOT_MEASURED;
	if (sensors.reading.clock_mhz >= UINT16_MAX)
		sensors.reading.clock_mhz = NOT_MEASURED;
	if (sensors.reading.power_mw >= UINT16_MAX * INT64_C(1000))
		sensors.reading.power_mw = NOT_MEASURED;
	if (sensors.reading.memory_bytes < 0)
		sensors.reading.memory_bytes = NOT_MEASURED;
	return sensors.reading;
}

static struct gpu_reading read_sleeper(struct gpu_reader *reader)
{
	struct gpu_reading reading = NO_READING;

	if (!reader->is_identified && !reader->was_identified_asleep && reader->access.node < 0)
		identify(reader);
	reader->was_identified_asleep = true;
	reader->last_ns = reader->rest_until_ns = 0;
	/* An idle load alone would be all that is known of a GPU that cannot be read awake. */
	if (reader->driver && reader->driver->read)
		reading.load_pct = 0;
	return reading;
}

/* Every reading restarts the timer after which an idle GPU suspends, and a close wakes it. */
bool gpu_reader_read(struct gpu_reader *reader, struct gpu_reading *reading)
{
	const struct gpu *gpu = reader->access.gpu;
	int64_t delay_ms = gpu_suspend_delay_ms(gpu);
	bool may_suspend = delay_ms != NOT_MEASURED, is_first = !reader->last_ns;

	find_driver(reader);
	if (gpu_is_asleep(gpu)) {
		*reading = read_sleeper(reader);
		return true;
	}
	if (now_ns() < reader->rest_until_ns && !g_atomic_int_get(&gpu->is_held))
		return false;
	if (reader->driver && reader->driver->has_render_node && reader->access.node < 0 &&
	    !(reader->is_identified && may_suspend && reader->driver->reads_without_node))
		open_node(reader);
	if (!reader->is_identified)
		identify(reader);
	reader->is_identified = true;
	*reading = read_sensors(reader);
	reader->rest_until_ns = 0;
	if (may_suspend)
		close_node(reader);
	if (may_suspend && reading->load_pct <= 0 && !is_first)
		reader->rest_until_ns =
			now_ns() + (MIN(delay_ms, INT32_MAX) + SUSPEND_MARGIN_MS) * NS_PER_MS;
	return true;
}
