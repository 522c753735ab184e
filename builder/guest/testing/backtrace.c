/* Preloaded by backtrace.sh. When a process crashes, it writes a line "ADDRESS FILE" for each frame. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unwind.h>

enum { MOST_FRAMES = 64 };
static _Unwind_Ptr frames[MOST_FRAMES];
static int count;
static char own_stack[1 << 18]; /* the crash may be an overflow of the usual one */

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *unused) {
    int was_interrupted;
    _Unwind_Ptr address = _Unwind_GetIPInfo(context, &was_interrupted);
    /* The frames so far were those of signal handlers: this one, and perhaps Python's. */
    if (was_interrupted) count = 0;
    if (address) frames[count++] = was_interrupted ? address : address - 1;
    return count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void report(int number) {
    int file = open(REPORT, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    _Unwind_Backtrace(note_frame, NULL);
    for (int index = 0; index < count; index++) {
        Dl_info place;
        struct link_map *map;
        if (!dladdr1((void *)frames[index], &place, (void **)&map, RTLD_DL_LINKMAP)) continue;
        const char *path = *map->l_name ? map->l_name : (const char *)getauxval(AT_EXECFN);
        dprintf(file, "%#lx %s\n", frames[index] - map->l_addr, path);
    }
    raise(number);
}

__attribute__((constructor)) static void install(void) {
    static const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    struct sigaction action = {.sa_handler = report, .sa_flags = SA_ONSTACK | SA_RESETHAND | SA_NODEFER};
    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL);
    for (size_t index = 0; index < sizeof crashes / sizeof *crashes; index++)
        sigaction(crashes[index], &action, NULL);
}
