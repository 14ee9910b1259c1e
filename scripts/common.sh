# shellcheck shell=bash
# Installing and building, for the scripts beside this file. Every step does only what is missing.
# tests/e2e/support/environments.py finds what is put in $CACHE.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD=${CUTRACE_TEST_BUILD:-$ROOT/build}
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/cutrace
PACKAGES=$ROOT/scripts/packages
WRAPPER=() # goes before a command that tests

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Print the comment that heads the running script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# Print the entries of a list: a path, or a name in scripts/packages.
entries() {
    (cd "$PACKAGES" && sed -E '/^\s*(#|$)/d' "$1")
}

# Run a command that writes to the cache, which other checkouts may be filling too.
with_cache_lock() {
    local name=$1
    shift
    mkdir -p "$CACHE"
    {
        flock 9
        "$@"
    } 9>"$CACHE/.$name.lock"
}

# Whether we may act as root. On a terminal, ask before sudo.
may_be_root() {
    local answer
    ((EUID == 0)) && return
    have sudo || return
    [[ -t 0 && -t 2 ]] || return 0
    read -rp "${0##*/}: use sudo for that? [y/N] " answer && [[ $answer == [yY]* ]]
}

apt_get() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -y -qq -o DPkg::Lock::Timeout=600 "$@"
}

is_installed() {
    local choices
    IFS='| ' read -ra choices <<<"$1"
    [[ $(dpkg-query -Wf '${Status}\n' "${choices[@]}" 2>/dev/null) == *"ok installed"* ]]
}

# Install Debian packages. Failing that, say how and go on: they may have come another way.
install_packages() {
    local package missing=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local names=("${missing[@]%% *}")
    if ! have apt-get; then
        say "this is not Debian or Ubuntu; see that you have their: ${names[*]}"
        return
    fi
    say "installing with apt-get: ${names[*]}"
    if may_be_root; then
        apt_get update || say "the package lists could not all be updated; trying those there are"
        apt_get satisfy --no-install-recommends "${missing[@]}" >/dev/null && return
    fi
    say "those packages were not installed. If a later step fails, have root run:"
    say "  apt-get update && apt-get install ${names[*]}"
}

install_package_list() {
    local packages
    mapfile -t packages < <(entries "$1")
    install_packages "${packages[@]}"
}

# fill_once NAME LIST COMMAND [STAMP]: run `COMMAND DIRECTORY LIST` unless $CACHE/NAME already holds
# LIST, of which it then keeps a copy named STAMP.
fill_once() {
    local directory=$CACHE/$1 list=$2
    local stamp=$directory/${4:-installed.txt}
    cmp -s "$list" "$stamp" && return
    say "installing into $directory: $(entries "$list" | paste -sd ' ')"
    "$3" "$directory" "$list" || die "could not install ${list#"$ROOT"/}: see the error above"
    cp "$list" "$stamp"
}

# Without --compile, PyTorch takes 40 s to import wherever Python may not write bytecode.
fill_venv() {
    { [[ -x $1/bin/pip && -x $1/bin/python ]] || python3 -m venv --clear "$1"; } &&
        "$1/bin/python" -m pip install --quiet --disable-pip-version-check --compile -r "$2"
}

# Unpack NVIDIA's wheels, and add the links that a toolkit has and a wheel cannot hold.
fill_cuda() {
    local directory=$1 library
    rm -rf "$directory"
    python3 -m venv "$directory/installer" || return
    "$directory/installer/bin/python" -m pip install --quiet --disable-pip-version-check \
        --no-deps --only-binary :all: --target "$directory" -r "$2" || return
    rm -rf "$directory/installer"
    for library in "$directory"/nvidia/*/lib/lib*.so.*; do
        ln -sf "${library##*/}" "${library%.so.*}.so"
        ln -sfn lib "${library%/*}64"
    done
}

install_venv() {
    with_cache_lock "$1" fill_once "$1" "$ROOT/$2" fill_venv
}

install_torch() {
    [[ -f $PACKAGES/torch-$1.txt ]] || die "there is no list scripts/packages/torch-$1.txt"
    install_venv "torch-$1" "scripts/packages/torch-$1.txt"
}

install_heavy() {
    install_torch 2.11
    with_cache_lock torch-2.11 \
        fill_once torch-2.11 "$ROOT/tests/requirements-heavy.txt" fill_venv installed-heavy.txt
}

install_spark() {
    install_packages "openjdk-17-jre-headless | openjdk-21-jre-headless"
    install_venv spark scripts/packages/spark.txt
}

install_cuda_wheels() {
    with_cache_lock "cuda-$1" fill_once "cuda-$1" "$PACKAGES/cuda-$1.txt" fill_cuda
}

# Unpack Debian packages. Installing these would start their servers, and take root.
fill_unpacked() {
    local names package
    mapfile -t names < <(entries "$2")
    rm -rf "$1" && mkdir -p "$1" || return
    (cd "$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${names[@]}") || return
    for package in "$1"/*.deb; do
        dpkg-deb --extract "$package" "$1" && rm "$package" || return
    done
}

install_prometheus() {
    (with_cache_lock prometheus fill_once prometheus "$PACKAGES/prometheus.txt" fill_unpacked) ||
        say "the tests that need Prometheus will skip; apt-get update may help"
}

# unpack_debian ROOT LIST ARCHITECTURE: unpack packages with all that they depend on. apt is given a
# state of its own, so this takes no root and leaves the machine's architectures alone. Each package's
# source and files are noted in debian-meta/, for the licence notices.
unpack_debian() {
    local root=$1 state=$1/var/lib/apt names package link
    local apt=(apt-get -qq -o Dir::State="$state" -o Dir::State::status=/dev/null
        -o Dir::Cache="$state" -o APT::Architecture="$3" -o APT::Architectures="$3"
        -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1)
    mapfile -t names < <(entries "$2")
    mkdir -p "$state"/{lists,archives}/partial "$root/debian-meta" || return
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends "${names[@]}" >/dev/null || return
    for package in "$state"/archives/*.deb; do
        {
            dpkg-deb --show --showformat="\${source:Package}=\${source:Version}\n" "$package" &&
                dpkg-deb --vextract "$package" "$root"
        } >"$root/debian-meta/$(dpkg-deb --field "$package" Package)" || return
    done
    rm -rf "$state"
    # A linker would follow an absolute link out of the root.
    find "$root" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
}

# conda_create DIRECTORY ARGUMENT...
conda_create() {
    micromamba create --yes --quiet --root-prefix "$CACHE/micromamba" --prefix "$1" \
        --override-channels --channel conda-forge "${@:2}" >/dev/null
}

# fill_for_old_glibc DIRECTORY LIST [PACKAGE...]
fill_for_old_glibc() {
    have micromamba || die "glibc 2.28 comes from conda-forge: put micromamba on the PATH"
    rm -rf "$1"
    CONDA_OVERRIDE_GLIBC=2.28 conda_create "$1" --platform linux-64 --file "$2" "${@:3}"
}

# conda-forge has no header for libiberty. Debian's demangler needs nothing from a newer glibc.
fill_x86_root() {
    fill_for_old_glibc "$1" "$2" && unpack_debian "$1" <(echo libiberty-dev) amd64
}

install_x86_root() {
    with_cache_lock x86_64-root fill_once x86_64-root "$PACKAGES/x86_64-root.txt" fill_x86_root
}

# Its Python is of our own version, so that it can use the packages in our environments.
fill_old_root() {
    local version
    version=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
    fill_for_old_glibc "$1" "$2" "python=$version" && ln -s bash "$1/bin/sh"
}

fill_debian_root() {
    local directory=$CACHE/debian-$1
    [[ -e $directory/installed.txt ]] && return
    say "installing Debian $1 into $directory"
    rm -rf "$directory"
    debootstrap --variant=minbase "$1" "$directory" >/dev/null && touch "$directory/installed.txt"
}

# The systems on which the tests try installing. Debian 11 has the glibc of Ubuntu 20.04.
install_test_roots() {
    local release
    install_packages bubblewrap debootstrap
    ! have micromamba ||
        with_cache_lock old-root fill_once old-root "$PACKAGES/old-root.txt" fill_old_root
    for release in bookworm bullseye; do
        with_cache_lock debian fill_debian_root $release ||
            say "no root of Debian $release, so its tests will skip; debootstrap must run as root"
    done
}

# Put pytest and the Python linters first on PATH.
use_python_tools() {
    install_venv tools tests/requirements.txt
    PATH=$CACHE/tools/bin:$PATH
}

# Make $CACHE/python-VERSION an installation with headers: pyenv's, conda-forge's or the system's.
fill_python() {
    local version=$1 directory=$CACHE/python-$1 prefix
    local spec="python=${version%t}.*=*_cp${version/./}"
    [[ -x $directory/bin/python$version ]] && return
    rm -rf "$directory"
    for prefix in "${PYENV_ROOT:-$HOME/.pyenv}/versions/${version%t}".*; do
        [[ -x $prefix/bin/python$version && -d $prefix/include/python$version ]] || continue
        ln -s "$prefix" "$directory"
        return
    done
    if have micromamba; then
        say "installing Python $version into $directory"
        conda_create "$directory" "$spec" && return
        rm -rf "$directory"
    fi
    if [[ -x /usr/bin/python$version && -f /usr/include/python$version/Python.h ]]; then
        ln -s /usr "$directory"
    else
        say "no Python $version, so its tests will skip; pyenv or micromamba can supply it"
    fi
}

install_pythons() {
    local version
    for version in $(entries pythons.txt); do
        with_cache_lock pythons fill_python "$version"
    done
}

# Ubuntu's Chromium is a snap, which cannot read /tmp or start in a container. There, and on other
# systems, take Playwright's own build. Needs use_python_tools.
install_chromium() {
    if grep -qx ID=debian /etc/os-release; then
        install_packages chromium
    elif [[ ! -e $CACHE/playwright/installed.txt ]]; then
        local with_libraries=()
        say "installing Chromium into $CACHE/playwright, and its libraries with apt-get"
        ! may_be_root || with_libraries=(--with-deps)
        if PLAYWRIGHT_BROWSERS_PATH=$CACHE/playwright \
            playwright install "${with_libraries[@]}" --no-shell chromium >/dev/null; then
            touch "$CACHE/playwright/installed.txt"
        else
            say "could not install Chromium, so the browser tests will skip"
        fi
    fi
}

# GLib's own allocator would hide leaks and overruns, and older sanitizers crash at start where the
# kernel randomises many bits of an address.
prepare_for_sanitizers() {
    export G_SLICE=always-malloc
    # shellcheck disable=SC2034 # the calling script uses it
    ! setarch -R true 2>/dev/null || WRAPPER=(setarch -R)
}

configure() {
    cmake -S "$ROOT" -B "$BUILD" --log-level=WARNING "$@" >/dev/null ||
        die "CMake could not configure the build; it needs scripts/packages/apt-build.txt"
}

found_cuda() {
    grep -q '^NVCC:INTERNAL=/' "$BUILD/CMakeCache.txt"
}

# Install what the product needs and configure $BUILD. Arguments go to CMake.
prepare_build() {
    install_package_list apt-build.txt
    configure "$@"
    if ! found_cuda; then
        say "no CUDA 13 toolkit here, so NVIDIA's wheels will stand in for one"
        install_cuda_wheels 13
        configure "$@" -UCUDA_ROOT
    fi
}

build_targets() {
    cmake --build "$BUILD" --parallel "$(nproc)" --target "$@" >&2
}

build() {
    prepare_build "$@"
    build_targets all
}
