# shellcheck shell=bash
# Building for 64-bit Arm on another machine. Source common.sh first.

ARM=$CACHE/aarch64
ARM_TOOLCHAIN=("-DCMAKE_TOOLCHAIN_FILE=$ROOT/cmake/toolchains/aarch64.cmake"
    "-DCMAKE_SYSROOT=$ARM/root" "-DCUDA_ROOT=$ARM/cutrace/cuda-13/nvidia/cu13")

fill_arm_root() {
    local root=$1
    rm -rf "$root"
    unpack_debian "$root" "$2" arm64 || return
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

install_arm_toolchain() {
    install_package_list apt-build.txt
    install_package_list apt-aarch64.txt
    install_arm_root
    install_arm_cuda 13
}

# Install what a build for Arm needs and configure $BUILD. Arguments go to CMake.
prepare_arm_build() {
    install_arm_toolchain
    configure "${ARM_TOOLCHAIN[@]}" "$@"
}

# Debian has no kernel with 64 KB pages, which GH200 and GB200 run.
fill_arm_kernel_64K() {
    local source=$1/usr/source
    local make=(make -s -C "$source" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
    fill_unpacked "$1" <(apt-cache depends linux-source | grep -om1 'linux-source-[0-9.]*') &&
        mkdir "$source" &&
        tar -xf "$1"/usr/src/linux-source-*.tar.xz -C "$source" --strip-components 1 &&
        "${make[@]}" allnoconfig KCONFIG_ALLCONFIG="$2" &&
        ! entries "$2" | grep -vxFf "$source/.config" && # lists the options that did not take
        "${make[@]}" -j "$(nproc)" Image &&
        mv "$source/arch/arm64/boot/Image" "$1" && rm -rf "${1:?}/usr"
}

# Debian's own, and a first root that loads the modules with which it can mount the real one.
fill_arm_kernel_4K() (
    mkdir -p "$1" && fill_arm_root "$1/packages" "$2" && cd "$1/packages" || return
    mv boot/vmlinuz-* ../Image
    cat >init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
depmod && modprobe -a virtio_pci 9pnet_virtio 9p
mkdir /guest /proc && mount -t proc proc /proc
for word in $(cat /proc/cmdline); do export "$word"; done
mount -t 9p -o "$rootflags" root /guest && mount -t devtmpfs dev /guest/dev
exec switch_root /guest "$init"
END
    chmod +x init
    find init bin/busybox lib/modules/*/kernel/{drivers/virtio,{fs,net}/9p,fs/{netfs,fscache}} -type f |
        cpio --quiet --pass-through --make-directories ../first &&
        (cd ../first && find . | cpio --quiet --create --format newc) >../initrd &&
        rm -rf "$1"/{packages,first}
)

# install_arm_kernel 4K|64K
install_arm_kernel() {
    with_cache_lock "kernel-$1" \
        fill_once "aarch64/kernel-$1" "$PACKAGES/aarch64-kernel-$1.txt" "fill_arm_kernel_$1"
}

fill_arm_python() {
    local version=$1 directory=$ARM/cutrace/python-$1 spec=python=$1
    [[ $version != *t ]] || spec="python=${version%t}.*=*_cp${version/./}"
    [[ -x $directory/bin/python$version ]] && return
    say "installing Python $version into $directory"
    rm -rf "$directory"
    conda_create "$directory" --platform linux-aarch64 --no-pyc "$spec" ||
        say "no Python $version for Arm, so its tests will skip; micromamba can supply it"
}

install_arm_pythons() {
    local version
    for version in $(entries pythons.txt); do
        with_cache_lock pythons fill_arm_python "$version"
    done
}
