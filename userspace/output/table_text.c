/* table_text.c - a table as aligned text, for people. */
#include "output/layout.h"
#include "output/table_formats.h"

#define GAP "  "
#define GAP_WIDTH (sizeof(GAP) - 1)
#define PAGE_MAX_TEXT_WIDTH 24
#define PAGE_MIN_NAME_WIDTH 28
#define PAGE_MIN_TEXT_WIDTH 6

/* A column as it is printed. */
struct lane {
	size_t index;
	const struct column *column;
	size_t width;
};

static const char *heading_of(const struct column *column)
{
	return column->heading ?: column->name;
}

static struct figure format_for_people(enum cell_type type, uint64_t number)
{
	switch (type) {
	case CELL_COUNT:
		return format_count(number);
	case CELL_SECONDS:
	case CELL_NANOSECONDS:
		return format_time(number);
	case CELL_BYTES:
		return format_bytes(number);
	case CELL_PERCENT:
		return number > 10000 ? format_whole(number / 100.0, "%")
				      : format_share(number / 10000.0);
	case CELL_MEGAHERTZ:
		return format_whole(number, " MHz");
	case CELL_WATTS:
		return format_power(number);
	default:
		return format_exact(type, number);
	}
}

/* The result may point into room. */
static const char *text_of(const struct column *column, const struct cell *cell,
			   struct figure *room)
{
	if (!cell->is_set)
		return "-";
	if (cell->text)
		return cell->text;
	*room = format_for_people(column->type, cell->number);
	return room->text;
}

static struct lane measure(const struct table *table, size_t index)
{
	const struct column *column = &table->columns[index];
	struct lane lane = { index, column, text_width(heading_of(column)) };
	struct figure room;

	for (size_t row = 0; row < table_row_count(table); row++) {
		size_t width = text_width(text_of(column, &table_row(table, row)[index], &room));

		lane.width = MAX(lane.width, width);
	}
	return lane;
}

static void append_cell(GString *line, const struct lane *lane, const char *text, bool is_last)
{
	g_autofree char *shortened = NULL;

	if (text_width(text) > lane->width)
		shortened = (lane->column->type == CELL_NAME ? name_shorten
							     : text_abridge)(text, lane->width);
	text = shortened ?: text;

	int padding = lane->width - text_width(text);

	if (is_text_column(lane->column))
		g_string_append_printf(line, "%s%*s" GAP, text, is_last ? 0 : padding, "");
	else
		g_string_append_printf(line, "%*s%s" GAP, padding, "", text);
}

static void write_lanes(const struct table *table, const GArray *lanes, const char *indent,
			FILE *out)
{
	g_autoptr(GString) line = g_string_new(NULL);
	struct figure room;

	for (size_t row = 0; row <= table_row_count(table); row++) {
		g_string_assign(line, indent);
		for (guint i = 0; i < lanes->len; i++) {
			const struct lane *lane = &g_array_index(lanes, struct lane, i);
			const char *text =
				row ? text_of(lane->column, &table_row(table, row - 1)[lane->index],
					      &room)
				    : heading_of(lane->column);

			append_cell(line, lane, text, i + 1 == lanes->len);
		}
		fprintf(out, "%s\n", g_strchomp(line->str));
	}
}

static void add_lanes(GArray *lanes, const struct table *table, bool names)
{
	for (size_t i = 0; i < table->column_count; i++) {
		if ((table->columns[i].type == CELL_NAME) == names) {
			struct lane lane = measure(table, i);

			g_array_append_val(lanes, lane);
		}
	}
}

void table_write_text(const struct table *table, FILE *out)
{
	g_autoptr(GArray) lanes = g_array_new(false, false, sizeof(struct lane));

	add_lanes(lanes, table, false);
	add_lanes(lanes, table, true);
	write_lanes(table, lanes, "", out);
}

static bool is_column_empty(const struct table *table, size_t index)
{
	for (size_t row = 0; row < table_row_count(table); row++)
		if (table_row(table, row)[index].is_set)
			return false;
	return true;
}

static struct lane *widest_of(GArray *lanes, enum cell_type type)
{
	struct lane *widest = NULL;

	for (guint i = 0; i < lanes->len; i++) {
		struct lane *lane = &g_array_index(lanes, struct lane, i);

		if (lane->column->type == type && (!widest || lane->width > widest->width))
			widest = lane;
	}
	return widest;
}

/* Takes up to excess columns from the widest lanes of one type, and returns what is left. */
static size_t narrow(GArray *lanes, enum cell_type type, size_t min_width, size_t excess)
{
	for (; excess; excess--) {
		struct lane *lane = widest_of(lanes, type);

		if (!lane || lane->width <= min_width)
			break;
		lane->width--;
	}
	return excess;
}

void table_write_page(const struct table *table, FILE *out)
{
	g_autoptr(GArray) lanes = g_array_new(false, false, sizeof(struct lane));
	size_t width = 0;

	for (size_t i = 0; i < table->column_count; i++) {
		struct lane lane = measure(table, i);

		if (is_column_empty(table, i))
			continue;
		width += GAP_WIDTH + lane.width;
		g_array_append_val(lanes, lane);
	}

	size_t excess = width - MIN(width, PAGE_WIDTH);

	excess = narrow(lanes, CELL_TEXT, PAGE_MAX_TEXT_WIDTH, excess);
	excess = narrow(lanes, CELL_NAME, PAGE_MIN_NAME_WIDTH, excess);
	excess = narrow(lanes, CELL_TEXT, PAGE_MIN_TEXT_WIDTH, excess);
	narrow(lanes, CELL_NAME, PAGE_MIN_TEXT_WIDTH, excess);
	write_lanes(table, lanes, GAP, out);
}
