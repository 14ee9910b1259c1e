add_contract(tracefile)
# The column loops vectorise, and the catalog's functions are inlined into one another.
target_compile_options(tracefile PRIVATE -O3 -fno-semantic-interposition)
target_link_libraries(tracefile PUBLIC PkgConfig::GLIB sanitized PRIVATE PkgConfig::ZSTD PkgConfig::ZLIB)
