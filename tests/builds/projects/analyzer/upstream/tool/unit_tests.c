#include <digits.h>
#include <stdio.h>

int main(void) { return digit(10) != 'a' || puts("unit tests passed") < 0; }
