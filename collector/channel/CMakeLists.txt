add_contract(channel)
target_link_libraries(channel PUBLIC options)
