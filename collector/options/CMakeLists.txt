add_contract(options)
