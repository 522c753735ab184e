#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_char calls;

static long double sum(int count, ...)
{
    long double total = 0;
    va_list terms;
    va_start(terms, count);
    while (count--)
        total += va_arg(terms, double);
    va_end(terms);
    return total;
}

void report(int seed)
{
    unsigned __int128 wide = (unsigned __int128)ULONG_MAX * (seed + 2);
    calls += 1;
    printf("%d %lu %.20Lg c-output\n", CHAR_MIN + calls, (unsigned long)(wide >> 64), sum(2, sin(1.0), 0.1));
}
