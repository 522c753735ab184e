#include <array>
#include <cstdio>
#include <exception>

extern "C" void report(int);

template <typename T, std::size_t N> T total(const std::array<T, N> &terms)
{
    T sum{};
    for (T term : terms)
        sum += term;
    return sum;
}

int main(int count, char **)
{
    try {
        report(count);
        throw std::exception();
    } catch (const std::exception &) {
        std::printf("%g c++-output\n", total(std::array<double, 3>{0.5, 1.5, double(count)}));
    }
}
