/* inlined.cpp - C++ names, and inlined calls whose code lies in several pieces. */
#define INLINE inline __attribute__((always_inline))
#define FUNCTION __attribute__((noinline, used))

extern "C" int report(int value);

namespace grid
{
template <typename T> struct Cells {
	T *values;
	int count;

	INLINE T &operator[](int i) const
	{
		if (__builtin_expect(i >= count, 0))
			i = report(i) % count;
		return values[i];
	}

	INLINE T smooth(int i) const
	{
		T left = (*this)[i - 1];

		if (__builtin_expect(left < 0, 0))
			return report(i) + (*this)[0];
		return left + (*this)[i + 1];
	}

	FUNCTION T sum() const
	{
		T total = 0;

		for (int i = 1; i < count; i += 2)
			total += smooth(i);
		return total;
	}
};

template struct Cells<double>;
template struct Cells<int>;

namespace
{
FUNCTION int relax(Cells<int> &cells, int rounds)
{
	while (rounds--) {
		int middle = cells.smooth(rounds);

		cells[rounds] = middle / 2;
	}
	return cells[0];
}
} // namespace

int solve(Cells<int> &cells, int rounds)
{
	return relax(cells, rounds) + cells.smooth(rounds);
}
} // namespace grid
