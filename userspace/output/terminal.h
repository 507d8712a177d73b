/* terminal.h - take the terminal over, and give it back as it was. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct terminal_size {
	size_t rows, columns;
};

/* False unless standard input and output are one that can be drawn on. */
bool terminal_take(void);
void terminal_give_back(void);

struct terminal_size terminal_size(void);

enum terminal_key {
	KEY_END_OF_INPUT = -1,
	KEY_UP = 256,
	KEY_DOWN,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN
};

/* When standard input is readable: a character, one of the above, or 0. */
int terminal_read_key(void);

/* Fills a row, from 0, with printable text. Flush standard output after the last. */
void terminal_put_row(size_t row, const char *text, bool stands_out);
