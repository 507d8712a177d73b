/* layout.h - fit printable text (base/text.h) into the columns of a terminal. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#define PAGE_WIDTH 100

size_t text_width(const char *text);

/* For g_free(): text with its middle left out, if it is wider than width. */
char *text_abridge(const char *text, size_t width);

/*
 * For g_free(). Gives up, in this order and only as far as needed: a function's parameters, its
 * template arguments from the inside out, its outer scopes, and its middle.
 */
char *name_shorten(const char *name, size_t width);

/* The part of a command line from its program's name on. */
const char *without_directory(const char *command);

/* Changes text, and returns it. */
char *capitalise(char *text);

/* Prints a paragraph, wrapped to PAGE_WIDTH. Lines after the first are indented by indent. */
void print_paragraph(FILE *out, size_t indent, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
