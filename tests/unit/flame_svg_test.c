/* The layout of a flame graph adds up, and its SVG is well-formed whatever the names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "fuzz_rounds.h"
#include "output/flame_layout.h"
#include "output/flame_svg.h"

#include <cmocka.h>

static GPtrArray *owned;

static int set_up(void **state G_GNUC_UNUSED)
{
	owned = g_ptr_array_new_with_free_func(g_free);
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	g_ptr_array_unref(owned);
	return 0;
}

static void *keep(void *memory)
{
	g_ptr_array_add(owned, memory);
	return memory;
}

/* The newest child comes first. */
static struct call_node *add(struct call_node *caller, const char *name, uint64_t self)
{
	struct call_node *node = keep(g_new0(struct call_node, 1));

	node->name = name;
	node->self = self;
	if (caller) {
		node->next_sibling = caller->first_child;
		caller->first_child = node;
	}
	return node;
}

static struct call_tree new_tree(enum value_unit unit)
{
	return (struct call_tree){ .root = add(NULL, NULL, 0), .unit = unit };
}

static const char *draw(const struct call_tree *tree, const char *title)
{
	char *svg;
	size_t size;
	FILE *out = open_memstream(&svg, &size);

	flame_svg_write(tree, title, title, out);
	assert_int_equal(fclose(out), 0);
	return keep(svg);
}

#define assert_holds(svg, text) assert_non_null(strstr(svg, text))

static void collect_title(GMarkupParseContext *parser, const char *text, gsize size, void *titles,
			  GError **error G_GNUC_UNUSED)
{
	if (strcmp(g_markup_parse_context_get_element(parser), "title") == 0)
		g_ptr_array_add(titles, keep(g_strndup(text, size)));
}

/* The document's comes first. */
static GPtrArray *parse_titles(const char *svg)
{
	static const GMarkupParser handlers = { .text = collect_title };
	GPtrArray *titles = g_ptr_array_new();
	g_autoptr(GMarkupParseContext) parser =
		g_markup_parse_context_new(&handlers, 0, titles, NULL);

	assert_true(g_utf8_validate(svg, -1, NULL));
	assert_true(g_markup_parse_context_parse(parser, svg, -1, NULL));
	assert_true(g_markup_parse_context_end_parse(parser, NULL));
	return titles;
}

static void test_tooltips_give_name_module_time_and_share(void **state G_GNUC_UNUSED)
{
	struct call_tree tree = new_tree(UNIT_NANOSECONDS);
	struct call_node *caller = add(tree.root, "main", 0);
	struct call_node *wait = add(caller, "MPI_Wait", 0);

	add(wait, "poll", 500000000)->kind = FRAME_INLINED;
	add(caller, "compute", 1500000000)->module = "libfoo.so";
	add(caller, "blink", 499);
	wait->kind = FRAME_MPI;

	const char *svg = draw(&tree, "job");
	g_autoptr(GPtrArray) titles = parse_titles(svg);

	assert_int_equal(titles->len, 5);
	assert_string_equal(titles->pdata[1], "main\n2.00 s (100%)");
	assert_string_equal(titles->pdata[2],
			    "compute\nlibfoo.so\n1.50 s (75.0%), self 1.50 s (75.0%)");
	assert_string_equal(titles->pdata[3], "MPI_Wait\nMPI call\n500 ms (25.0%)");
	assert_holds(titles->pdata[4], "poll\ninlined\n");
	assert_holds(svg, "data-total=\"2000000\"");
	assert_holds(svg, "\"under-mpi\" data-start=\"1500000\" data-value=\"500000\"");
	assert_holds(svg, ">inside MPI</text>");
	assert_null(strstr(svg, ">GPU</text>"));
}

static void test_bytes_are_not_scaled(void **state G_GNUC_UNUSED)
{
	struct call_tree tree = new_tree(UNIT_BYTES);

	add(tree.root, "malloc", (3 << 20) + 1);
	assert_holds(draw(&tree, ""), "data-total=\"3145729\" data-unit=\"bytes\"");
	assert_holds(draw(&tree, ""), "3.00 MiB (100%)");
}

static void test_a_tight_label_drops_namespaces_first(void **state G_GNUC_UNUSED)
{
	struct call_tree tree = new_tree(UNIT_BYTES);

	add(tree.root, "LAMMPS_NS::detail::Pair::compute(int, std::size_t)", 1);
	add(tree.root, "LAMMPS_NS::Verlet::run(int)", 8);
	add(tree.root, "a_module_with_a_long_name::procedure", 1);

	const char *svg = draw(&tree, "");

	assert_holds(svg, ">Pair::compute(i…</text>");
	assert_holds(svg, ">LAMMPS_NS::Verlet::run(int)</text>");
	assert_holds(svg, ">a_module_with_a…</text>");
}

static void test_an_empty_tree_says_so(void **state G_GNUC_UNUSED)
{
	struct call_tree tree = new_tree(UNIT_NANOSECONDS);
	const char *svg = draw(&tree, "job");
	g_autoptr(GPtrArray) titles = parse_titles(svg);

	assert_int_equal(titles->len, 1);
	assert_holds(svg, "data-total=\"0\"");
	assert_holds(svg, "no samples were recorded");
}

static const char *random_name(GRand *random)
{
	static const char *const pieces[] = { "<",	  ">",	  "&",	"\"", "'",  "]]>",
					      "</title>", "<!--", "::", "a",  "%s", "\n",
					      "\xe2\x82", "é",	  "漢", "😀" };
	g_autoptr(GString) name = g_string_new("f");

	for (int length = g_rand_int_range(random, 0, 40); length; length--)
		g_string_append(name, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
	return keep(text_printable(name->str));
}

/* Each frame lies on its caller, after the frames that came before it there. */
static void assert_frames_nest(const struct flame_layout *layout)
{
	uint64_t next_start[64] = { 0 }, end[64] = { layout->total };

	for (size_t i = 0; i < layout->frames->len; i++) {
		const struct flame_frame *frame =
			&g_array_index(layout->frames, struct flame_frame, i);

		assert_true(frame->start >= next_start[frame->depth]);
		assert_true(frame->start + frame->value <= end[frame->depth]);
		next_start[frame->depth] = end[frame->depth + 1] = frame->start + frame->value;
		next_start[frame->depth + 1] = frame->start;
	}
}

static void test_random_trees_with_hostile_names(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(40); round++) {
		struct call_tree tree = new_tree(UNIT_NANOSECONDS);
		struct call_node *nodes[50] = { tree.root };
		uint64_t total_us = 0;

		for (size_t i = 1; i < G_N_ELEMENTS(nodes); i++) {
			nodes[i] = add(nodes[g_rand_int_range(random, 0, i)], random_name(random),
				       g_rand_int_range(random, 500, 1000000));
			nodes[i]->module = random_name(random);
			nodes[i]->kind = g_rand_int_range(random, 0, FRAME_TRUNCATED + 1);
			total_us += (nodes[i]->self + 500) / 1000;
		}

		cleanup(flame_layout_release) struct flame_layout layout = flame_layout_make(&tree);
		g_autoptr(GPtrArray) titles = parse_titles(draw(&tree, random_name(random)));

		assert_int_equal(layout.total, total_us);
		assert_frames_nest(&layout);
		assert_int_equal(titles->len, G_N_ELEMENTS(nodes));
		for (size_t i = 0; i < layout.frames->len; i++) {
			const struct call_node *node =
				g_array_index(layout.frames, struct flame_frame, i).node;

			assert_true(g_str_has_prefix(
				titles->pdata[i + 1],
				keep(g_strconcat(node->name, "\n", node->module, NULL))));
		}
	}
}

static void test_a_huge_tree_loses_narrow_frames_and_no_time(void **state G_GNUC_UNUSED)
{
	struct call_tree tree = new_tree(UNIT_BYTES);
	struct call_node *crowd = add(tree.root, "crowd", 0);

	for (int i = 0; i < 100000; i++)
		add(crowd, "narrow", i % 100 ? 1 : 2);

	cleanup(flame_layout_release) struct flame_layout layout = flame_layout_make(&tree);

	assert_int_equal(layout.total, 101000);
	assert_int_equal(g_array_index(layout.frames, struct flame_frame, 0).value, 101000);
	assert_int_equal(layout.frames->len, 1001);
	assert_frames_nest(&layout);
	assert_holds(draw(&tree, ""), "with 99,000 frames too small to draw");
}

static void test_an_endless_stack_is_drawn_up_to_a_limit(void **state G_GNUC_UNUSED)
{
	struct call_tree tree = new_tree(UNIT_BYTES);
	struct call_node *leaf = tree.root;

	for (int i = 0; i < 200000; i++)
		leaf = add(leaf, "recurse", 0);
	leaf->self = 7;

	cleanup(flame_layout_release) struct flame_layout layout = flame_layout_make(&tree);

	assert_int_equal(layout.total, 7);
	assert_int_equal(layout.frames->len, 2048);
	assert_int_equal(layout.left_out, 200000 - 2048);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_tooltips_give_name_module_time_and_share),
		cmocka_unit_test(test_bytes_are_not_scaled),
		cmocka_unit_test(test_a_tight_label_drops_namespaces_first),
		cmocka_unit_test(test_an_empty_tree_says_so),
		cmocka_unit_test(test_random_trees_with_hostile_names),
		cmocka_unit_test(test_a_huge_tree_loses_narrow_frames_and_no_time),
		cmocka_unit_test(test_an_endless_stack_is_drawn_up_to_a_limit),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
