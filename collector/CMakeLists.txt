add_subdirectory(tracefile)
