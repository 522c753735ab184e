#!@SHELL@ -p
# Stands in for @NAME@. Where the twin is known to differ, the image's own compiler runs under QEMU.
for argument; do
    case $argument in
    # The undefined-behaviour sanitizer orders its checks differently.
    -fsanitize=address | -fsanitize=leak | -fsanitize=thread) ;;
    -fsanitize=*) exec @ORIGINAL@ "$@" ;;
    # These load riscv64 code: a plugin, or a character-set converter.
    -fplugin=* | -finput-charset=* | -fexec-charset=* | -fwide-exec-charset=*)
        [[ ${argument,,} == *=utf-8 ]] || exec @ORIGINAL@ "$@" ;;
    # The twin's search list lacks libc++.
    -stdlib=libc++) exec @ORIGINAL@ "$@" ;;
    # Only the image's own resolves a sysroot's folders to their real paths, which debug information keeps.
    -isysroot*) ! @EXACT@ || exec @ORIGINAL@ "$@" ;;
    esac
done
# A relocated driver would make the twin move the folders that it has been given.
@EXACT@ || unset GCC_EXEC_PREFIX
# Huge pages, and a heap that is never given back, make a compile about a tenth faster.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=4096:glibc.malloc.top_pad=0x4000000
GLIBC_TUNABLES+=:glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.trim_threshold=0x40000000
exec @TWIN@ "$@"
