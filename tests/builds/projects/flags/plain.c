#include <math.h>
#include <stdio.h>

__int128 widen(__int128 a, long b) { return a * b + (a >> b); }

int main(int count, char **words)
{
    long double folded = sinl(1.0L) * powl(2.5L, 0.3L);
    double total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int i = 0; i < 100 * count; i++)
        total += sqrt(i) + (char)200;
    return printf("%Lg %g %d\n", folded, total, words[0] != 0) < 0;
}
