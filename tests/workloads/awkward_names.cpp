/* awkward_names SECONDS - spin that long under each of several names that break naive output. */
#include <functional>
#include <sys/prctl.h>
#include <thread>

#include "spin.h"

#define PASTE(left, right) left##right
#define JOIN(left, right) PASTE(left, right)
#define FOUR_TIMES(word) JOIN(JOIN(word, word), JOIN(word, word))
#define LONG_NAME FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(sixteen_letters_))))

struct LONG_NAME;
struct first_ending;
struct second_ending;

template <typename Long, typename Ending> FRAME void long_template(double seconds)
{
	spin(seconds);
}

FRAME void punctuated(double seconds) __asm__("\"semi;colon and space\"");
FRAME void markup(double seconds) __asm__("\"</text><script>alert('a,b')&amp\"");

FRAME void punctuated(double seconds)
{
	spin(seconds);
}

FRAME void markup(double seconds)
{
	spin(seconds);
}

FRAME void named_thread_work(double seconds)
{
	prctl(PR_SET_NAME, "[a]&<b>;\n\033[1m\xe2\x82");
	spin(seconds);
}

FRAME void call_function(const std::function<void()> &function)
{
	function();
}

int main(int argc, char **argv)
{
	double seconds = number_argument(argc, argv, 1);

	call_function([seconds]() __attribute__((noinline)) { spin(seconds); });
	long_template<LONG_NAME, first_ending>(seconds);
	long_template<LONG_NAME, second_ending>(seconds);
	punctuated(seconds);
	markup(seconds);
	std::thread(named_thread_work, seconds).join();
	return 0;
}
