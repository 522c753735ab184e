#!@SHELL@ -p
# Stands in for clang, under each of its names. The twin is told what the image's own has built in.
for argument; do
    case $argument in
    # These load riscv64 code, or ask about the CPU.
    -fplugin=* | -fpass-plugin=* | -load | -m*=native) exec -a "$0" @ORIGINAL@ @PLACES@ "$@" ;;
    esac
done
# Its inner programs take no option of the driver's.
[[ $1 != -cc1* ]] || exec -a "$0" @TWIN@ "$@"
# With ThinLTO it is the linker that generates the code, which ccache never sees.
if [[ $CCACHE_DIR && " $* " == *" -flto=thin "* && " $* " == *" -fuse-ld=lld "* && " $* " != *" -c "* ]]; then
    set -- "-Wl,--thinlto-cache-dir=$CCACHE_DIR/thinlto,--thinlto-cache-policy=cache_size_bytes=2g" "$@"
fi
exec -a "$0" @TWIN@ --start-no-unused-arguments --target=@TARGET@ @PLACES@ --end-no-unused-arguments "$@"
