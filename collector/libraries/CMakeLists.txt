add_preloaded_contract(libraries options)
target_link_libraries(libraries PUBLIC ${CMAKE_DL_LIBS})
