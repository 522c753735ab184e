#include <array>
#include <exception>

struct Shape {
    virtual ~Shape() = default;
    virtual double area() const { throw std::exception(); }
};

template <int N> double total(const std::array<Shape *, N> &shapes)
{
    double sum = 0;
    for (auto *shape : shapes)
        sum += shape->area();
    return sum;
}

double of_two(Shape *one, Shape *other) { return total<2>({one, other}); }
