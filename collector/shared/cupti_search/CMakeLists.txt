add_preloaded_contract(cupti_search options)
target_link_libraries(cupti_search PUBLIC ${CMAKE_DL_LIBS})
