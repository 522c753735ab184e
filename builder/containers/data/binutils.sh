#!@SHELL@ -p
# Stands in for @NAME@, and hands the twin an LTO plugin for its own CPU.
arguments=()
for argument; do
    case $argument in
    */liblto_plugin.so) argument=@PLUGIN@ ;;
    */LLVMgold.so) exec @ORIGINAL@ "$@" ;;
    # A response file may name the plugin too.
    @*) [[ -f ${argument#@} && $(<"${argument#@}") == *liblto_plugin.so* ]] && exec @ORIGINAL@ "$@" ;;
    esac
    arguments+=("$argument")
done
# Only a native linker looks in these for the libraries that other libraries need.
if [[ @NAME@ == ld* && -n $LD_RUN_PATH$LD_LIBRARY_PATH ]]; then
    arguments+=(-rpath-link "$LD_RUN_PATH:$LD_LIBRARY_PATH")
fi
exec @TWIN@ "${arguments[@]}"
