add_subdirectory(options)
add_subdirectory(channel)
add_subdirectory(tracefile)
