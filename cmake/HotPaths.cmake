# tune_for_events(TARGET) is for the code that handles every event.
function(tune_for_events target)
    # Records are put together from narrow fields. A wide load of those stalls until they are stored.
    target_compile_options(${target} PRIVATE -fno-tree-vectorize)
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
        # Neither narrows the processors that can run it. The first is for ring_claim_ahead(). GCC's
        # generic tuning clears a struct of over 80 bytes with `rep stos`, which is slow to start.
        target_compile_options(${target} PRIVATE -mprfchw -mtune=skylake)
    endif()
endfunction()
