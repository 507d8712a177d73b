// exceptions.cpp - C++ exceptions for steps.c.
#include <stdexcept>

extern "C" void throw_exception()
{
	throw std::runtime_error("out of resources");
}

extern "C" void call_and_catch(void (*function)())
{
	try {
		function();
	} catch (const std::runtime_error &) {
		return;
	}
	throw std::logic_error("nothing was thrown");
}
