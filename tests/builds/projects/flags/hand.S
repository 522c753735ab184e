#define SUM a0
    .globl sum
sum:
    add SUM, a0, a1
    ret
