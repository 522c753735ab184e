#!/bin/bash
# The build's `go`. Whichever CPU it runs on, it says riscv64 and compiles for riscv64.
export GOROOT=/opt/rvwheels/go GOTOOLCHAIN=local GOMODCACHE=/job/go/modules
export GOARCH=${GOARCH:-riscv64} CGO_ENABLED=${CGO_ENABLED:-1} GOFLAGS="-modcacherw $GOFLAGS"
go=$GOROOT/bin/go
set -o pipefail
case $1 in
env | version) "$go" "$@" | sed -E 's/(^|linux.|HOSTARCH.{2,4})(amd64|arm64)/\1riscv64/' ;;
install)
    # Go takes this for a cross build, and would install into a folder of another name.
    programs=${GOPATH:-$HOME/go}
    programs=${programs%%:*}/bin
    GOBIN='' "$go" "$@" || exit
    [[ -d $programs/linux_$GOARCH ]] && programs+=/linux_$GOARCH
    wanted=${GOBIN:-${programs%/linux_riscv64}}
    if [[ -d $programs && ! $programs -ef $wanted ]]; then
        mkdir -p "$wanted" && find "$programs" -maxdepth 1 -type f -exec mv -t "$wanted" {} +
    fi
    ;;
*) exec "$go" "$@" ;;
esac
