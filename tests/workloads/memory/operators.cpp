/* operators - C++'s ways to allocate, and one that fails. It is a program and a library. */
#include <memory>
#include <new>
#include <vector>

#include "spin.h"

namespace
{
constexpr size_t MIB = 1 << 20;

struct alignas(256) Aligned {
	char bytes[6 * MIB];
};

int handler_calls;

void give_up()
{
	handler_calls++;
	std::set_new_handler(nullptr);
}
} // namespace

extern "C" {
FRAME char *by_new_array()
{
	return new char[11 * MIB];
}

FRAME char *by_nothrow_new()
{
	return new (std::nothrow) char[3 * MIB];
}

FRAME Aligned *by_aligned_new()
{
	return new Aligned;
}

FRAME void by_vector(std::vector<double> *values)
{
	values->resize(MIB);
}

FRAME bool fails_and_throws()
{
	volatile size_t too_much = SIZE_MAX / 8;

	std::set_new_handler(give_up);
	try {
		::operator delete(::operator new(too_much));
	} catch (const std::bad_alloc &) {
		return handler_calls == 1 && !::operator new(too_much, std::nothrow);
	}
	return false;
}

int run_operators()
{
	wait_at_gate();
	if (!fails_and_throws())
		return 1;

	std::unique_ptr<char[]> array(by_new_array()), other(by_nothrow_new());
	std::unique_ptr<Aligned> aligned(by_aligned_new());
	std::vector<double> values;

	by_vector(&values);
	return reinterpret_cast<uintptr_t>(aligned.get()) % alignof(Aligned) != 0;
}
}

int main()
{
	return run_operators();
}
