/* Linked into every host-CPU program that a container gets, so that it too reports a riscv64 machine. */
long syscall(long, ...);
char *strcpy(char *, const char *);

#ifdef __x86_64__
#define SYS_UNAME 63
#else
#define SYS_UNAME 160
#endif

struct utsname { char before[4][65], machine[65], domain[65]; };

int uname(struct utsname *name)
{
    int result = syscall(SYS_UNAME, name);
    if (result == 0)
        strcpy(name->machine, "riscv64");
    return result;
}
