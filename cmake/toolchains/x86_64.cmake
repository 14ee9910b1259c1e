# Builds for glibc 2.28, with conda-forge's compiler and libraries in the root that CONDA_ROOT names.
# install_x86_root in scripts/common.sh fetches one, and adds Debian's libiberty under usr/.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CONDA_ROOT)
set(CMAKE_C_COMPILER ${CONDA_ROOT}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${CONDA_ROOT}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${CONDA_ROOT}/include ${CONDA_ROOT}/usr/include)
# A call that this glibc lacks must not pass for one that returns int.
set(CMAKE_C_FLAGS_INIT -Werror=implicit-function-declaration)

set(CMAKE_FIND_ROOT_PATH ${CONDA_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_LIBRARY_PATH /usr/lib/x86_64-linux-gnu)
set(ENV{PKG_CONFIG_LIBDIR} ${CONDA_ROOT}/lib/pkgconfig:${CONDA_ROOT}/share/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
