#include "output/rocprof_csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/gpu_names.h"

#define DIMENSIONS 3
/* Both tools give LDS as the hardware hands it out. */
#define LDS_BLOCK_BYTES 512

static const char *const trace_headers[] = {
	[ROCPROF_V1] = "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,"
		       "arch_vgpr,accum_vgpr,sgpr,wave_size,sig,obj,DispatchNs,BeginNs,EndNs,"
		       "CompleteNs,DurationNs",
	[ROCPROF_V3] = "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,"
		       "Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,"
		       "Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,"
		       "Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z",
};

static const char *const statistics_headers[] = {
	[ROCPROF_V1] = "Name,Calls,TotalDurationNs,AverageNs,Percentage",
	[ROCPROF_V3] = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev",
};

struct kernel {
	const char *name;
	int64_t id;
	char *cell;
	uint64_t calls, total_ns, min_ns, max_ns;
	double mean_ns, squares; /* of the differences from the mean */
};

/* What all the dispatches of one operation have in common. */
struct launch {
	const struct gpu_operation_row *operation;
	struct kernel *kernel;
	int64_t device;
	int64_t grid[DIMENSIONS], group[DIMENSIONS];
};

struct rocprof_trace {
	struct profile *profile;
	enum rocprof_version version;
	FILE *out;
	GString *line;
	struct keyed *kernels, *launches;
	int64_t count;
};

struct rocprof_trace *rocprof_trace_new(struct profile *profile, enum rocprof_version version)
{
	struct rocprof_trace *trace = g_new(struct rocprof_trace, 1);

	*trace = (struct rocprof_trace){ .profile = profile,
					 .version = version,
					 .line = g_string_new(NULL),
					 .kernels = keyed_new(struct kernel, id),
					 .launches = keyed_new_sized(sizeof(void *),
								     sizeof(struct launch)) };
	return trace;
}

void rocprof_trace_free(struct rocprof_trace *trace)
{
	for (guint i = 0; i < trace->kernels->entries->len; i++)
		g_free(((struct kernel *)trace->kernels->entries->pdata[i])->cell);
	keyed_free(trace->kernels);
	keyed_free(trace->launches);
	g_string_free(trace->line, true);
	g_free(trace);
}

static void write_header(const char *names, FILE *out)
{
	g_autoptr(GString) line = g_string_new(names);

	g_string_replace(line, ",", "\",\"", 0);
	fprintf(out, "\"%s\"\n", line->str);
}

void rocprof_trace_begin(struct rocprof_trace *trace, FILE *out)
{
	trace->out = out;
	write_header(trace_headers[trace->version], out);
}

/* Those tools escape nothing, but a name must stay one cell, and text to a spreadsheet. */
static char *quote(const char *name)
{
	g_autoptr(GString) text = g_string_new(name);

	g_string_replace(text, "\"", "\"\"", 0);
	return g_strconcat("\"", *name && strchr("=+-@", *name) ? "'" : "", text->str, "\"", NULL);
}

/* "64x32" has a third size of 1. All are STORE_NONE if the text is NULL or damaged. */
static void parse_items(const char *text, int64_t items[DIMENSIONS])
{
	g_auto(GStrv) parts = g_strsplit(text ?: "", "x", DIMENSIONS);
	guint count = g_strv_length(parts);
	bool is_known = count > 0;

	for (guint i = 0; i < DIMENSIONS; i++) {
		items[i] = 1;
		is_known &= i >= count ||
			    g_ascii_string_to_signed(parts[i], 10, 0, INT64_MAX, &items[i], NULL);
	}
	for (guint i = 0; i < DIMENSIONS && !is_known; i++)
		items[i] = STORE_NONE;
}

static int64_t product_of(const int64_t items[DIMENSIONS])
{
	int64_t product = 1;

	for (int i = 0; i < DIMENSIONS; i++)
		if (items[i] < 0 || __builtin_mul_overflow(product, items[i], &product))
			return STORE_NONE;
	return product;
}

/* The agent names a device "gfx90a #1". */
static int64_t number_of_device(const char *device)
{
	const char *mark = device ? strrchr(device, '#') : NULL;
	int64_t number;

	return mark && g_ascii_string_to_signed(mark + 1, 10, 0, INT32_MAX, &number, NULL)
		       ? number
		       : STORE_NONE;
}

static const struct launch *launch_of(struct rocprof_trace *trace, const struct dispatch *dispatch)
{
	struct launch *launch = keyed_get(trace->launches, &dispatch->operation);

	if (launch->kernel)
		return launch;

	const char *name = gpu_kernel_signature(trace->profile, dispatch->runtime, dispatch->symbol,
						trace->version == ROCPROF_V1);

	launch->kernel = keyed_get(trace->kernels, &name);
	if (!launch->kernel->id)
		*launch->kernel = (struct kernel){ .name = name,
						   .id = trace->kernels->entries->len,
						   .cell = quote(name),
						   .min_ns = UINT64_MAX };
	launch->device = number_of_device(dispatch->operation->device);
	parse_items(dispatch->operation->global_items, launch->grid);
	parse_items(dispatch->operation->group_items, launch->group);
	return launch;
}

/* Each comes after a comma, and one that is negative is left empty. */
#define APPEND_NUMBERS(line, ...)                              \
	append_numbers(line, (const int64_t[]){ __VA_ARGS__ }, \
		       sizeof((const int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t))

static void append_numbers(GString *line, const int64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char digits[24], *end = digits + sizeof(digits), *first = end;

		for (int64_t rest = numbers[i]; rest > 0 || (!rest && first == end); rest /= 10)
			*--first = (char)('0' + rest % 10);
		*--first = ',';
		g_string_append_len(line, first, end - first);
	}
}

static int64_t in_lds_blocks(int64_t bytes)
{
	return bytes < 0 || bytes > INT32_MAX
		       ? STORE_NONE
		       : (bytes + LDS_BLOCK_BYTES - 1) / LDS_BLOCK_BYTES * LDS_BLOCK_BYTES;
}

static void append_resources(GString *line, const struct gpu_operation_row *operation)
{
	if (operation->wave_size > 0)
		APPEND_NUMBERS(line, in_lds_blocks(operation->lds_bytes), operation->scratch_bytes,
			       operation->vector_registers, operation->accumulation_registers,
			       operation->scalar_registers);
	else
		g_string_append(line, ",,,,,");
}

static int64_t if_positive(int64_t number)
{
	return number > 0 ? number : STORE_NONE;
}

static void format_v1(GString *line, int64_t index, const struct launch *launch,
		      const struct dispatch *dispatch)
{
	const struct gpu_operation_row *operation = dispatch->operation;

	g_string_printf(line, "%" PRId64 ",%s", index, launch->kernel->cell);
	APPEND_NUMBERS(line, launch->device, if_positive(operation->queue), STORE_NONE,
		       dispatch->pid, dispatch->tid, product_of(launch->grid),
		       product_of(launch->group));
	append_resources(line, operation);
	APPEND_NUMBERS(line, if_positive(operation->wave_size), STORE_NONE, STORE_NONE,
		       dispatch->call_ns, dispatch->start_ns, dispatch->end_ns, STORE_NONE,
		       dispatch->end_ns - dispatch->start_ns);
}

static void format_v3(GString *line, int64_t index, const struct launch *launch,
		      const struct dispatch *dispatch)
{
	g_string_assign(line, "\"KERNEL_DISPATCH\",");
	if (launch->device >= 0)
		g_string_append_printf(line, "\"Agent %" PRId64 "\"", launch->device);
	APPEND_NUMBERS(line, if_positive(dispatch->operation->queue), STORE_NONE, dispatch->tid,
		       index + 1, launch->kernel->id);
	g_string_append_c(line, ',');
	g_string_append(line, launch->kernel->cell);
	APPEND_NUMBERS(line, index + 1, dispatch->start_ns, dispatch->end_ns);
	append_resources(line, dispatch->operation);
	append_numbers(line, launch->group, DIMENSIONS);
	append_numbers(line, launch->grid, DIMENSIONS);
}

static void count_run(struct kernel *kernel, uint64_t duration_ns)
{
	double difference = (double)duration_ns - kernel->mean_ns;

	kernel->calls++;
	add_to(&kernel->total_ns, duration_ns);
	kernel->min_ns = MIN(kernel->min_ns, duration_ns);
	kernel->max_ns = MAX(kernel->max_ns, duration_ns);
	kernel->mean_ns += difference / (double)kernel->calls;
	kernel->squares += difference * ((double)duration_ns - kernel->mean_ns);
}

void rocprof_trace_add(void *context, const struct dispatch *dispatch)
{
	struct rocprof_trace *trace = context;
	const struct launch *launch = launch_of(trace, dispatch);

	count_run(launch->kernel, dispatch->end_ns - dispatch->start_ns);
	(trace->version == ROCPROF_V1 ? format_v1 : format_v3)(trace->line, trace->count++, launch,
							       dispatch);
	g_string_append_c(trace->line, '\n');
	fwrite(trace->line->str, 1, trace->line->len, trace->out);
}

static void write_float(const char *format, double value, FILE *out)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	fprintf(out, ",%s", g_ascii_formatd(text, sizeof(text), format, value));
}

/* As Python prints it: with the fewest digits that read back the same. */
static void write_shortest(double percentage, FILE *out)
{
	char format[8], text[G_ASCII_DTOSTR_BUF_SIZE];
	int digits = 3;

	do {
		g_snprintf(format, sizeof(format), "%%.%dg", digits++);
		g_ascii_formatd(text, sizeof(text), format, percentage);
	} while (g_ascii_strtod(text, NULL) != percentage);
	fprintf(out, ",%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static void write_v3_float(double value, FILE *out)
{
	write_float(value > 0.01 ? "%.6f" : "%.8e", value, out);
}

static void write_kernel(const struct kernel *kernel, enum rocprof_version version, double all_ns,
			 FILE *out)
{
	double total_ns = (double)kernel->total_ns, calls = (double)kernel->calls;
	double percentage = total_ns / all_ns * 100;

	fprintf(out, "%s,%" PRIu64 ",%" PRIu64, kernel->cell, kernel->calls, kernel->total_ns);
	if (version == ROCPROF_V1) {
		fprintf(out, ",%" PRIu64, kernel->total_ns / MAX(kernel->calls, 1));
		write_shortest(total_ns * 100 / all_ns, out);
	} else {
		write_v3_float(total_ns / calls, out);
		write_float(percentage >= 1	? "%.2f"
			    : percentage > 0.01 ? "%.4f"
						: "%.3e",
			    percentage, out);
		fprintf(out, ",%" PRIu64 ",%" PRIu64, kernel->min_ns, kernel->max_ns);
		write_v3_float(calls > 1 ? sqrt(MAX(kernel->squares, 0) / (calls - 1)) : 0, out);
	}
	fputc('\n', out);
}

static int compare_kernels(const void *a, const void *b)
{
	const struct kernel *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->total_ns, first->total_ns);
}

void rocprof_trace_write_statistics(const void *subject, FILE *out)
{
	const struct rocprof_trace *trace = subject;
	GPtrArray *kernels = trace->kernels->entries;
	uint64_t all_ns = 0;

	g_ptr_array_sort(kernels, compare_kernels);
	for (guint i = 0; i < kernels->len; i++)
		add_to(&all_ns, ((const struct kernel *)kernels->pdata[i])->total_ns);
	write_header(statistics_headers[trace->version], out);
	for (guint i = 0; i < kernels->len; i++)
		write_kernel(kernels->pdata[i], trace->version, (double)MAX(all_ns, 1), out);
}
