#include "output/terminal.h"

#include <glib.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "output/layout.h"

#define CONTROL "\033["
#define SEQUENCE_PATIENCE_MS 20

static struct termios before;
static bool is_taken;

bool terminal_take(void)
{
	if (!isatty(STDOUT_FILENO) || !g_strcmp0(getenv("TERM"), "dumb") ||
	    tcgetattr(STDIN_FILENO, &before))
		return false;

	struct termios raw = before;

	raw.c_lflag &= ~(ICANON | ECHO);
	raw.c_cc[VMIN] = 1;
	tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	/* The other screen, with no cursor and no wrapping. */
	fputs(CONTROL "?1049h" CONTROL "?25l" CONTROL "?7l", stdout);
	return is_taken = true;
}

void terminal_give_back(void)
{
	if (!is_taken)
		return;
	is_taken = false;
	fputs(CONTROL "?7h" CONTROL "?25h" CONTROL "?1049l", stdout);
	fflush(stdout);
	tcsetattr(STDIN_FILENO, TCSANOW, &before);
}

struct terminal_size terminal_size(void)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct terminal_size){ size.ws_row ?: 24, size.ws_col ?: PAGE_WIDTH };
}

static int next_byte(int patience_ms)
{
	unsigned char byte;

	if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, patience_ms) <= 0)
		return 0;
	return read(STDIN_FILENO, &byte, 1) == 1 ? byte : KEY_END_OF_INPUT;
}

int terminal_read_key(void)
{
	int key = next_byte(0);

	if (key != '\033' || next_byte(SEQUENCE_PATIENCE_MS) <= 0)
		return key;
	switch (next_byte(SEQUENCE_PATIENCE_MS)) {
	case 'A':
		return KEY_UP;
	case 'B':
		return KEY_DOWN;
	case '5':
		return KEY_PAGE_UP;
	case '6':
		return KEY_PAGE_DOWN;
	default:
		return 0;
	}
}

void terminal_put_row(size_t row, const char *text, bool stands_out)
{
	printf(CONTROL "%zu;1H" CONTROL "2K%s%s" CONTROL "m", row + 1,
	       stands_out ? CONTROL "1m" : "", text);
}
