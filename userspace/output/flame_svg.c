/* The picture is whole as it is written here; viewer/flame.js fits it to a window and moves it. */
#include "output/flame_svg.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "output/flame_layout.h"
#include "output/units.h"

/* In pixels. The script reads those that it needs from the file. */
#define PAGE_WIDTH 1200
#define MARGIN 16
#define GRAPH_WIDTH (PAGE_WIDTH - 2 * MARGIN)
#define HEADER_HEIGHT 92
#define ROW_HEIGHT 18
#define MIN_ROWS 4
#define MIN_VISIBLE_WIDTH 0.4
#define LABEL_PADDING 4
#define CELL_WIDTH 6.63 /* of the 11 px monospace font in flame.css */
#define MIN_LABEL_CELLS 3
#define TITLE_CELLS 110
#define SUBTITLE_CELLS 170

static const unsigned char script[] = {
#include "flame.js.inc"
};

static const unsigned char style[] = {
#include "flame.css.inc"
};

enum look {
	LOOK_NATIVE,
	LOOK_INLINED,
	LOOK_MPI,
	LOOK_UNDER_MPI,
	LOOK_KERNEL,
	LOOK_GPU,
	LOOK_RANGE,
	LOOK_GROUP,
	LOOK_TRUNCATED,
	LOOK_COUNT,
};

/* A frame's colour lies between two, by its name, so that neighbours differ. */
static const struct look_style {
	const char *kind, *legend;
	const char *remark; /* in the tooltip */
	uint32_t from, to;
} looks[LOOK_COUNT] = {
	[LOOK_NATIVE] = { "native", "function", NULL, 0xf58f62, 0xfbc46d },
	[LOOK_INLINED] = { "inlined", "inlined", "inlined", 0xfbe3ae, 0xfdefc6 },
	[LOOK_MPI] = { "mpi", "MPI call", "MPI call", 0x2563c4, 0x2f74d0 },
	[LOOK_UNDER_MPI] = { "under-mpi", "inside MPI", NULL, 0x9cc3f0, 0xc2dcf7 },
	[LOOK_KERNEL] = { "kernel", "Linux kernel", "Linux kernel", 0xc1aee6, 0xd8c9f0 },
	[LOOK_GPU] = { "gpu", "GPU", "on the GPU", 0x4cc38a, 0x83d9a4 },
	[LOOK_RANGE] = { "range", "named range", "a range that the program named", 0xf2b3cf,
			 0xf7cde0 },
	[LOOK_GROUP] = { "group", "rank, process or thread", NULL, 0xc3ccd6, 0xd3dae2 },
	[LOOK_TRUNCATED] = { "truncated", "truncated stacks", "their outer callers are not known",
			     0x5b616b, 0x5b616b },
};

static enum look look_of(const struct flame_frame *frame)
{
	switch (frame->node->kind) {
	case FRAME_MPI:
		return LOOK_MPI;
	case FRAME_KERNEL:
		return LOOK_KERNEL;
	case FRAME_GPU:
		return LOOK_GPU;
	case FRAME_RANGE:
		return LOOK_RANGE;
	case FRAME_GROUP:
		return LOOK_GROUP;
	case FRAME_TRUNCATED:
		return LOOK_TRUNCATED;
	case FRAME_INLINED:
		return frame->is_under_mpi ? LOOK_UNDER_MPI : LOOK_INLINED;
	default:
		return frame->is_under_mpi ? LOOK_UNDER_MPI : LOOK_NATIVE;
	}
}

/* position runs from 0 to 255. */
static uint32_t blend(const struct look_style *look, uint32_t position)
{
	uint32_t colour = 0;

	for (int shift = 0; shift < 24; shift += 8) {
		uint32_t from = (look->from >> shift) & 0xff, to = (look->to >> shift) & 0xff;

		colour |= (from * (255 - position) + to * position) / 255 << shift;
	}
	return colour;
}

/* Only ever element content: no name goes into an attribute. */
static void write_text(const char *text, size_t size, FILE *out)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '&')
			fputs("&amp;", out);
		else if (text[i] == '<')
			fputs("&lt;", out);
		else if (text[i] == '>')
			fputs("&gt;", out);
		else
			putc_unlocked(text[i], out);
	}
}

static size_t bytes_that_fit(const char *text, int cells)
{
	const char *end = text;

	while (*end && (cells -= g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1) >= 0)
		end = g_utf8_next_char(end);
	return end - text;
}

static void write_fitted(const char *text, int cells, FILE *out)
{
	bool is_cut = text[bytes_that_fit(text, cells)];

	write_text(text, bytes_that_fit(text, cells - is_cut), out);
	if (is_cut)
		fputs("…", out);
}

/* The length of "a::b::" in "a::b::Class::method": what a label that is short of room drops. */
static size_t namespace_length(const char *name)
{
	const char *dropped = name, *kept = name;

	for (const char *end = name; g_ascii_isalnum(*end) || *end == '_';) {
		if (strncmp(++end, "::", 2) == 0) {
			dropped = kept;
			kept = end += 2;
		}
	}
	return dropped - name;
}

struct canvas {
	FILE *out;
	const struct flame_layout *layout;
	enum value_unit unit;
};

static const char *const unit_names[] = {
	[UNIT_NANOSECONDS] = "microseconds",
	[UNIT_BYTES] = "bytes",
	[UNIT_LAUNCHES] = "launches",
};

static struct figure amount_of(const struct canvas *canvas, uint64_t value)
{
	if (canvas->unit == UNIT_LAUNCHES)
		return format_counted(value, "launch", "launches");
	return canvas->unit == UNIT_BYTES ? format_bytes((double)value)
					  : format_time((double)value * NS_PER_US);
}

static double share_of(const struct canvas *canvas, uint64_t value)
{
	return (double)value / (double)canvas->layout->total;
}

static void write_amount_and_share(const struct canvas *canvas, uint64_t value)
{
	struct figure share = format_share(share_of(canvas, value));

	fprintf(canvas->out, "%s (", amount_of(canvas, value).text);
	write_text(share.text, strlen(share.text), canvas->out);
	fputc(')', canvas->out);
}

/* The first line is the name alone, and the script takes it from there. */
static void write_tooltip(const struct canvas *canvas, const struct flame_frame *frame)
{
	const char *name = frame->node->name, *module = frame->node->module;
	const char *remark = frame->node->kind == FRAME_INLINED ? looks[LOOK_INLINED].remark
								: looks[look_of(frame)].remark;
	FILE *out = canvas->out;

	fputs("<title>", out);
	write_text(name, strlen(name), out);
	if (module) {
		fputc('\n', out);
		write_text(module, strlen(module), out);
	}
	if (remark)
		fprintf(out, "%s%s", module ? ", " : "\n", remark);
	fputc('\n', out);
	write_amount_and_share(canvas, frame->value);
	if (frame->self) {
		fputs(", self ", out);
		write_amount_and_share(canvas, frame->self);
	}
	fputs("</title>", out);
}

static bool is_visible(const struct canvas *canvas, const struct flame_frame *frame)
{
	return share_of(canvas, frame->value) * GRAPH_WIDTH >= MIN_VISIBLE_WIDTH;
}

/* Rows grow upwards from y = 0. The lowest is the bar that stands for everything. */
static int top_of_row(uint32_t row)
{
	return -(int)(row + 1) * ROW_HEIGHT;
}

static void write_label(const char *name, double x, int y, double width, FILE *out)
{
	int cells = (int)((width - 1.5 * LABEL_PADDING) / CELL_WIDTH);

	if (cells < MIN_LABEL_CELLS)
		return;
	if (name[bytes_that_fit(name, cells)])
		name += namespace_length(name);
	fprintf(out, "<text x=\"%.1f\" y=\"%d\" dy=\"12\">", x + LABEL_PADDING, y);
	write_fitted(name, cells, out);
	fputs("</text>", out);
}

static void write_frame(const struct canvas *canvas, const struct flame_frame *frame)
{
	const struct look_style *look = &looks[look_of(frame)];
	const char *name = frame->node->name;
	double x = share_of(canvas, frame->start) * GRAPH_WIDTH;
	double width = share_of(canvas, frame->value) * GRAPH_WIDTH;
	int y = top_of_row(frame->depth + 1);
	FILE *out = canvas->out;

	fprintf(out,
		"<g class=\"frame\" data-kind=\"%s\" data-start=\"%" PRIu64
		"\" data-value=\"%" PRIu64 "\" data-depth=\"%u\"",
		look->kind, frame->start, frame->value, frame->depth);
	if (namespace_length(name))
		fprintf(out, " data-namespace=\"%zu\"", namespace_length(name));
	fputs(is_visible(canvas, frame) ? ">" : " display=\"none\">", out);
	write_tooltip(canvas, frame);
	/* A sliver of the page shows between neighbours. */
	fprintf(out,
		"<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" rx=\"2\" fill=\"#%06x\"/>",
		x, y, width - MIN(width / 4, 1), ROW_HEIGHT - 1,
		blend(look, g_str_hash(name) * 0x9e3779b1U >> 24));
	write_label(name, x, y, width, out);
	fputs("</g>\n", out);
}

static void write_frames(const struct canvas *canvas, int base)
{
	const GArray *frames = canvas->layout->frames;
	FILE *out = canvas->out;

	fprintf(out,
		"<g id=\"graph\" transform=\"translate(%d %d)\">\n"
		"<g id=\"all\"><rect y=\"%d\" width=\"%d\" height=\"%d\" rx=\"2\" "
		"fill=\"#e6e9ee\"/>"
		"<text x=\"%d\" y=\"%d\" dy=\"12\">all: ",
		MARGIN, base, top_of_row(0), GRAPH_WIDTH - 1, ROW_HEIGHT - 1, LABEL_PADDING,
		top_of_row(0));
	fputs(amount_of(canvas, canvas->layout->total).text, out);
	if (canvas->layout->left_out)
		fprintf(out, ", with %s too small to draw",
			format_counted(canvas->layout->left_out, "frame", "frames").text);
	fputs("</text></g>\n", out);
	for (size_t i = 0; i < frames->len; i++)
		write_frame(canvas, &g_array_index(frames, struct flame_frame, i));
	fputs("</g>\n", out);
}

static void write_legend(const struct canvas *canvas)
{
	const GArray *frames = canvas->layout->frames;
	bool is_used[LOOK_COUNT] = { 0 };
	double x = MARGIN;

	for (size_t i = 0; i < frames->len; i++)
		is_used[look_of(&g_array_index(frames, struct flame_frame, i))] = true;
	fputs("<g id=\"legend\">", canvas->out);
	for (size_t i = 0; i < LOOK_COUNT; i++) {
		if (!is_used[i])
			continue;
		fprintf(canvas->out,
			"<rect x=\"%.0f\" y=\"63\" width=\"12\" height=\"12\" rx=\"3\" "
			"fill=\"#%06x\"/><text x=\"%.0f\" y=\"73\">%s</text>",
			x, blend(&looks[i], 128), x + 17, looks[i].legend);
		x += 34 + CELL_WIDTH * (double)strlen(looks[i].legend);
	}
	fputs("</g>", canvas->out);
}

static void write_header(const struct canvas *canvas, const char *title, const char *subtitle)
{
	FILE *out = canvas->out;

	fprintf(out,
		"<g id=\"header\"><rect width=\"100%%\" height=\"%d\" fill=\"#f6f7f9\"/>"
		"<rect y=\"%d\" width=\"100%%\" height=\"1\" fill=\"#dde1e7\"/>"
		"<text id=\"title\" x=\"%d\" y=\"28\">",
		HEADER_HEIGHT - 6, HEADER_HEIGHT - 6, MARGIN);
	write_fitted(title, TITLE_CELLS, out);
	fprintf(out, "</text><text id=\"subtitle\" x=\"%d\" y=\"49\">", MARGIN);
	write_fitted(subtitle, SUBTITLE_CELLS, out);
	fputs("</text>", out);
	write_legend(canvas);
	fputs("</g>\n", out);
}

static void write_asset(const char *element, const unsigned char *bytes, size_t size, FILE *out)
{
	fprintf(out, "<%s><![CDATA[\n", element);
	fwrite(bytes, 1, size, out);
	fprintf(out, "]]></%s>\n", element);
}

static int count_rows(const struct canvas *canvas)
{
	const GArray *frames = canvas->layout->frames;
	uint32_t rows = MIN_ROWS;

	for (size_t i = 0; i < frames->len; i++) {
		const struct flame_frame *frame = &g_array_index(frames, struct flame_frame, i);

		if (is_visible(canvas, frame))
			rows = MAX(rows, frame->depth + 2);
	}
	return rows;
}

static void write_opening(const struct canvas *canvas, const char *title, int height)
{
	FILE *out = canvas->out;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" " FLAME_SVG_SIGNATURE
		" width=\"%d\" height=\"%d\" "
		"viewBox=\"0 0 %d %d\" data-total=\"%" PRIu64 "\" data-unit=\"%s\" "
		"data-left-out=\"%zu\" data-margin=\"%d\" data-header-height=\"%d\" "
		"data-row-height=\"%d\">\n<title>",
		PAGE_WIDTH, height, PAGE_WIDTH, height, canvas->layout->total,
		unit_names[canvas->unit], canvas->layout->left_out, MARGIN, HEADER_HEIGHT,
		ROW_HEIGHT);
	write_text(title, strlen(title), out);
	fputs("</title>\n", out);
	write_asset("style", style, sizeof(style), out);
	fputs("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", out);
}

void flame_svg_write(const struct call_tree *tree, const char *title, const char *subtitle,
		     FILE *out)
{
	cleanup(flame_layout_release) struct flame_layout layout = flame_layout_make(tree);
	struct canvas canvas = { .out = out, .layout = &layout, .unit = tree->unit };
	int base = HEADER_HEIGHT + (count_rows(&canvas) + 1) * ROW_HEIGHT;

	write_opening(&canvas, title, base + MARGIN);
	if (layout.total)
		write_frames(&canvas, base);
	else
		fprintf(out,
			"<text id=\"empty\" x=\"50%%\" y=\"%d\">Nothing to draw: no samples were "
			"recorded for this selection.</text>\n",
			(HEADER_HEIGHT + base + MARGIN) / 2);
	write_header(&canvas, title, subtitle ? subtitle : "");
	if (layout.total)
		write_asset("script", script, sizeof(script), out);
	fputs("</svg>\n", out);
}
