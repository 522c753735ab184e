#!/bin/sh
# Update an image from its own repositories. The arguments are its dnf command; without any, apt is used.
# In /tmp/outcome it leaves `updated` if it installed something, and `incomplete` if a repository failed.
# A failure while installing is its only error: a machine without a network must still build.
set -eu

report() {
    echo "$1" >>/tmp/outcome
}

with_dnf() {
    # The official image leaves documents out, and some packages have their licence among those.
    set -- "$@" --nobest --setopt=install_weak_deps=False --setopt=tsflags= --setopt=timeout=10 --setopt=retries=1
    code=0
    "$@" --refresh '--setopt=*.skip_if_unavailable=False' check-update || code=$?
    if [ $code != 0 ] && [ $code != 100 ]; then
        report incomplete
        set -- "$@" '--setopt=*.skip_if_unavailable=True'
        code=0
        "$@" check-update || code=$?
    fi
    [ $code = 100 ] || return 0
    "$@" --downloadonly upgrade || { report incomplete && return; }
    # check-update also lists what cannot be installed.
    before=$(rpm -qa | sort)
    "$@" upgrade
    [ "$before" = "$(rpm -qa | sort)" ] || report updated
    rm -rf /var/cache/dnf/* /var/cache/libdnf5
}

with_apt() {
    export DEBIAN_FRONTEND=noninteractive
    set -- apt-get -y -o Acquire::Retries=0 -o Acquire::http::Timeout=10 -o Dpkg::Options::=--force-confold
    "$@" -o APT::Update::Error-Mode=any update || report incomplete
    set -- "$@" --no-install-recommends --with-new-pkgs upgrade
    "$@" --simulate | grep '^Inst ' || return 0
    "$@" --download-only || { report incomplete && return; }
    "$@"
    report updated
    apt-get clean
}

: >/tmp/outcome
if [ $# = 0 ]; then with_apt; else with_dnf "$@"; fi
