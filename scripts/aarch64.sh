# shellcheck shell=bash
# Building for 64-bit Arm on another machine. Source common.sh first.

ARM=$CACHE/aarch64

# Unpack Debian's arm64 packages, with all that they depend on. apt is given a state of its own, so
# this takes no root and leaves the machine's architectures alone. The packages stay, in var/lib/apt.
fill_arm_root() {
    local root=$1 state=$1/var/lib/apt names package link
    local apt=(apt-get -qq -o Dir::State="$state" -o Dir::State::status=/dev/null
        -o Dir::Cache="$state" -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1)
    mapfile -t names < <(entries "$2")
    rm -rf "$root" && mkdir -p "$state"/{lists,archives}/partial || return
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends "${names[@]}" >/dev/null || return
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$root" || return
    done
    # The cross linker would follow an absolute link out of the root.
    find "$root" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
    ln -s gcc "$root/usr/bin/cc" && ln -s g++ "$root/usr/bin/c++"
}

# NVIDIA's Arm libraries, under this machine's nvcc.
fill_arm_cuda() {
    fill_cuda "$1" "$2" && python3 -m venv "$1/installer" || return
    # shellcheck disable=SC2046 # a word for each wheel
    "$1/installer/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
        --only-binary :all: --platform manylinux2014_aarch64 --platform manylinux_2_25_aarch64 \
        --target "$1/arm" $(entries "$2" | grep -E -- '-(runtime|cupti)[=-]') || return
    cp -a "$1/arm/nvidia" "$1" && rm -rf "${1:?}"/{arm,installer}
}

install_arm_cuda() {
    with_cache_lock aarch64 fill_once "aarch64/cutrace/cuda-$1" "$PACKAGES/cuda-$1.txt" fill_arm_cuda
}

install_arm_root() {
    with_cache_lock aarch64 fill_once aarch64/root "$PACKAGES/aarch64-root.txt" fill_arm_root
}

# Install what a build for Arm needs and configure $BUILD. Arguments go to CMake.
prepare_arm_build() {
    install_package_list apt-build.txt
    install_package_list apt-aarch64.txt
    install_arm_root
    install_arm_cuda 13
    configure -DCMAKE_TOOLCHAIN_FILE="$ROOT/cmake/toolchains/aarch64.cmake" \
        -DCMAKE_SYSROOT="$ARM/root" -DCUDA_ROOT="$ARM/cutrace/cuda-13/nvidia/cu13" "$@"
}

# Debian has no kernel with 64 KB pages, which GH200 and GB200 run. A small one takes minutes.
fill_arm_kernel() {
    local pages=${1##*-} source=$1/source
    local make=(make -s -C "$source" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
    fill_unpacked "$1" <(echo linux-source-6.1) && mkdir "$source" || return
    tar -xf "$1"/usr/src/linux-source-*.tar.xz -C "$source" --strip-components 1 || return
    { entries "$2" && echo "CONFIG_ARM64_${pages}_PAGES=y"; } >"$source/guest.config"
    "${make[@]}" allnoconfig KCONFIG_ALLCONFIG=guest.config &&
        "${make[@]}" -j "$(nproc)" Image || return
    mv "$source/arch/arm64/boot/Image" "$1" && cp "$source/.config" "$1/config" && rm -rf "$source" "${1:?}/usr"
}

# install_arm_kernel 4K|64K
install_arm_kernel() {
    with_cache_lock "kernel-$1" fill_once "aarch64/kernel-$1" "$PACKAGES/aarch64-kernel.txt" fill_arm_kernel
}

fill_arm_python() {
    local version=$1 directory=$ARM/cutrace/python-$1 spec=python=$1
    [[ $version != *t ]] || spec="python=${version%t}.*=*_cp${version/./}"
    [[ -x $directory/bin/python$version ]] && return
    say "installing Python $version into $directory"
    rm -rf "$directory"
    micromamba create --yes --quiet --root-prefix "$CACHE/micromamba" --prefix "$directory" \
        --platform linux-aarch64 --no-pyc --override-channels --channel conda-forge \
        "$spec" >/dev/null ||
        say "no Python $version for Arm, so its tests will skip; micromamba can supply it"
}

install_arm_pythons() {
    local version
    for version in $(entries pythons.txt); do
        with_cache_lock pythons fill_arm_python "$version"
    done
}
