add_contract(tracefile)
target_compile_options(tracefile PRIVATE -O3) # the column loops vectorise
target_link_libraries(tracefile PUBLIC PkgConfig::GLIB sanitized PRIVATE PkgConfig::ZSTD PkgConfig::ZLIB)
