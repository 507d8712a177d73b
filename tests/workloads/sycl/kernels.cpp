// kernels.cpp - SYCL kernels, named and sized in every way. The test builds it with DPC++.
#include <cstdio>
#include <sycl/sycl.hpp>

using sycl::handler;
using sycl::id;
using sycl::range;

class VecAdd;
class Prime;
class Prime2D;
class Grid2D;
class Grid3D;
class Tiled;
class Sum;
class Buffered;
class Unordered;
class Profiled;
class First;
class Second;

namespace app
{
template <typename T, int N> struct Scale {
	T *data;
	void operator()(id<1> i) const
	{
		data[i] *= N;
	}
};
} // namespace app

constexpr size_t ITEMS = 16384;

__attribute__((noinline)) void awkward_sizes(sycl::queue &queue, float *data, size_t count)
{
	queue.parallel_for<Prime>(range<1>(count), [=](id<1> i) { data[i] += 1; });
}

// In bytes: 40,000 to the device, 30,000 within it, 20,000 back, and a fill of 10,000.
__attribute__((noinline)) void move_bytes(sycl::queue &queue)
{
	static char host[40000] = "unharmed", back[20000];
	char *first = sycl::malloc_device<char>(1 << 24, queue);
	char *second = first + sizeof(host);

	queue.memcpy(first, host, sizeof(host));
	queue.memcpy(second, first, 30000);
	queue.memcpy(back, second, sizeof(back));
	queue.memset(first, 0, 10000).wait();
	std::puts(back);
	sycl::free(first, queue);
}

// Unordered: 20 times on a queue that keeps no order. Profiled: 5 times, and prints their time.
// First and then Second: in a graph that runs 5 times.
static void use_other_queues()
{
	namespace extension = sycl::ext::oneapi::experimental;
	sycl::queue queue, timed{ sycl::property::queue::enable_profiling() };
	float *data = sycl::malloc_shared<float>(ITEMS, queue);
	extension::command_graph graph{ queue };
	unsigned long total_ns = 0;

	for (int i = 0; i < 20; i++)
		queue.parallel_for<Unordered>(range<1>(64), [=](id<1> k) { data[i * 64 + k] = 1; });
	queue.wait();
	for (int i = 0; i < 5; i++) {
		sycl::event done = timed.single_task<Profiled>([=] { *data = 2; });

		total_ns += done.get_profiling_info<sycl::info::event_profiling::command_end>() -
			    done.get_profiling_info<sycl::info::event_profiling::command_start>();
	}
	std::printf("%lu\n", total_ns);

	auto first = graph.add([&](handler &group) {
		group.parallel_for<First>(range<1>(1031), [=](id<1> k) { data[k] += 1; });
	});
	graph.add([&](handler &group) { group.single_task<Second>([=] { *data += 1; }); },
		  { extension::property::node::depends_on(first) });

	auto ready = graph.finalize();

	for (int i = 0; i < 5; i++)
		queue.ext_oneapi_graph(ready);
	queue.wait();
	sycl::free(data, queue);
}

int main(int count, char **)
{
	if (count > 1) {
		use_other_queues();
		return 0;
	}

	sycl::queue queue{ sycl::property::queue::in_order() };
	float *data = sycl::malloc_shared<float>(ITEMS + 1, queue), *sum = data + ITEMS;
	sycl::buffer<float> buffer{ range<1>(ITEMS) };

	std::fill(data, data + ITEMS + 1, 0.0F);
	for (int i = 0; i < 10; i++)
		queue.parallel_for<VecAdd>(range<1>(4096), [=](id<1> k) { data[k] += 1; });
	queue.parallel_for(range<1>(256), app::Scale<float, 3>{ data });
	for (size_t count : { 1021, 1031, 10007 })
		awkward_sizes(queue, data, count);
	queue.parallel_for<Prime2D>(range<2>(1031, 7),
				    [=](id<2> k) { data[k[0] * 7 + k[1]] += 1; });
	queue.parallel_for<Grid2D>(range<2>(64, 32), [=](id<2> k) { data[k[0] * 32 + k[1]] += 1; });
	queue.parallel_for<Grid3D>(range<3>(1, 8, 4), [=](id<3> k) { data[k[1] * 4 + k[2]] += 1; });
	queue.parallel_for<Tiled>(sycl::nd_range<2>({ 64, 32 }, { 8, 4 }),
				  [=](sycl::nd_item<2> k) { data[k.get_global_linear_id()] += 1; });
	queue.submit([&](handler &group) {
		group.parallel_for<class Inline>(range<1>(1033), [=](id<1> k) { data[k] += 1; });
	});
	queue.submit([&](handler &group) {
		group.parallel_for(range<1>(512), [=](id<1> k) { data[k] += 1; });
	});
	queue.submit([&](handler &group) {
		group.parallel_for(range<1>(1039), [=](id<1> k) { data[k] += 1; });
	});
	queue.submit([&](handler &group) {
		sycl::accessor out(buffer, group, sycl::write_only, sycl::no_init);
		group.parallel_for<Buffered>(range<1>(1049), [=](id<1> k) { out[k] = 1; });
	});
	queue.parallel_for<Sum>(range<1>(ITEMS), sycl::reduction(sum, sycl::plus<>()),
				[=](id<1> k, auto &total) { total += data[k]; });
	queue.wait();
	std::printf("sum %.0f\n", *sum);
	move_bytes(queue);
	sycl::free(data, queue);
}
