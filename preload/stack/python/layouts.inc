/* Written by scripts/python-layouts. Do not edit. */
{
    .minor = 10,
    .thread_next = 8,
    .thread_id = 176,
    .thread_frame = 24,
    .thread_cframe = 48,
    .cframe_previous = 8,
    .frame_head_size = 112,
    .frame_previous = 24,
    .frame_code = 32,
    .frame_position = 96,
    .frame_locals = 352,
    .frame_values = 64,
    .owner_first_shim = 255,
    .code_size = 176,
    .code_name = 112,
    .code_file = 104,
    .code_lines = 120,
    .code_first_line = 40,
    .code_instructions = 48,
    .code_flags = 36,
    .text_hash = 24,
    .text_state = 32,
    .text_kind_mask = 28,
    .text_compact_mask = 32,
    .text_ascii_mask = 64,
    .text_ascii_data = 48,
    .text_data = 72,
    .bytes_hash = 24,
    .bytes_data = 32,
    .type_instance_size = 32,
    .runtime.finalizing = 16,
    .runtime.interpreters = 32,
    .runtime.gil = 352,
    .runtime.gc = 616,
    .runtime.collecting = 200,
    .runtime.gil_holder = 8,
    .runtime.gil_locked = 16,
    .runtime.gil_cond = 32,
    .values_per_loop = 1,
    .opcode_roles =
        "................................................................"
        ".............................F.................AAAAA.....A......"
        "...............WE..............................................."
        "................................................................",
    .opcode_caches =
        "0000000000000000000000000000000000000000000000000000000000000000"
        "0000000000000000000000000000000000000000000000000000000000000000"
        "0000000000000000000000000000000000000000000000000000000000000000"
        "0000000000000000000000000000000000000000000000000000000000000000",
},
{
    .minor = 11,
    .thread_next = 8,
    .thread_id = 152,
    .thread_cframe = 56,
    .cframe_frame = 8,
    .cframe_previous = 16,
    .frame_head_size = 72,
    .frame_previous = 48,
    .frame_code = 32,
    .frame_position = 56,
    .frame_owner = 69,
    .frame_is_entry = 68,
    .frame_locals = 72,
    .owner_generator = 1,
    .owner_first_shim = 255,
    .code_size = 184,
    .code_name = 128,
    .code_file = 112,
    .code_lines = 136,
    .code_first_line = 72,
    .code_first_traceable = 168,
    .code_instructions = 184,
    .code_handlers = 40,
    .code_local_count = 76,
    .text_hash = 24,
    .text_state = 32,
    .text_kind_mask = 28,
    .text_compact_mask = 32,
    .text_ascii_mask = 64,
    .text_ascii_data = 48,
    .text_data = 72,
    .bytes_hash = 24,
    .bytes_data = 32,
    .type_instance_size = 32,
    .runtime.finalizing = 24,
    .runtime.interpreters = 40,
    .runtime.gil = 360,
    .runtime.gc = 648,
    .runtime.collecting = 200,
    .runtime.gil_holder = 8,
    .runtime.gil_locked = 16,
    .runtime.gil_cond = 32,
    .values_per_loop = 1,
    .opcode_roles =
        "..................................E...B........................."
        ".............................F.................................."
        "......B.....B...E............................BBBB..............."
        "................................................................",
    .opcode_caches =
        "00011111100001101444444444222200000000044444000550000005::::10::"
        "1111000011001111110000000000100400000000004200000100500001100001"
        "00000000000001010000000004400044:0000010111400000111100000000000"
        "0000000000000000000000000000000000000000000000000000000000000000",
},
{
    .minor = 12,
    .thread_next = 8,
    .thread_id = 136,
    .thread_cframe = 56,
    .thread_status = 24,
    .status_active = 16,
    .cframe_frame = 0,
    .frame_head_size = 72,
    .frame_previous = 8,
    .frame_code = 0,
    .frame_position = 56,
    .frame_owner = 70,
    .frame_locals = 72,
    .owner_generator = 1,
    .owner_first_shim = 3,
    .code_size = 192,
    .code_name = 128,
    .code_file = 112,
    .code_lines = 136,
    .code_first_line = 68,
    .code_version = 92,
    .code_first_traceable = 176,
    .code_instructions = 192,
    .code_handlers = 40,
    .code_local_count = 72,
    .text_hash = 24,
    .text_state = 32,
    .text_kind_mask = 28,
    .text_compact_mask = 32,
    .text_ascii_mask = 64,
    .text_ascii_data = 40,
    .text_data = 56,
    .bytes_hash = 24,
    .bytes_data = 32,
    .type_instance_size = 32,
    .runtime.finalizing = 24,
    .runtime.interpreters = 40,
    .runtime.gil = 1040,
    .runtime.gc = 112,
    .runtime.collecting = 200,
    .runtime.gil_holder = 8,
    .runtime.gil_locked = 16,
    .runtime.gil_cond = 32,
    .values_per_loop = 1,
    .opcode_roles =
        "..............................................................FF"
        "FF...........................F.................................."
        "......B.....B...E..............................................."
        ".............................................XXXXXXXXXXXXXXXXXXX",
    .opcode_caches =
        "0000001110100110101111133100330000300033333333333000000031111011"
        "1111009099009999999000000000110400000000009100044400400000110000"
        "0000000000000100000040000400000111000011100300000000000000000000"
        "0000000000000000000000000000000000000000000000000000000000000000",
},
{
    .minor = 13,
    .thread_next = 8,
    .thread_id = 152,
    .thread_frame = 72,
    .thread_status = 32,
    .status_active = 16,
    .frame_head_size = 72,
    .frame_previous = 8,
    .frame_code = 0,
    .frame_position = 56,
    .frame_owner = 70,
    .frame_locals = 72,
    .owner_generator = 1,
    .owner_first_shim = 3,
    .code_size = 200,
    .code_name = 128,
    .code_file = 112,
    .code_lines = 136,
    .code_first_line = 68,
    .code_version = 92,
    .code_first_traceable = 184,
    .code_instructions = 200,
    .code_handlers = 40,
    .code_local_count = 72,
    .text_hash = 24,
    .text_state = 32,
    .text_kind_mask = 28,
    .text_compact_mask = 32,
    .text_ascii_mask = 64,
    .text_ascii_data = 40,
    .text_data = 56,
    .bytes_hash = 24,
    .bytes_data = 32,
    .type_instance_size = 32,
    .runtime.finalizing = 32,
    .runtime.interpreters = 40,
    .runtime.gil = 120,
    .runtime.gc = 80,
    .runtime.collecting = 576,
    .runtime.gil_holder = 8,
    .runtime.gil_locked = 16,
    .runtime.gil_cond = 32,
    .values_per_loop = 1,
    .published = {
        {168, 8}, /* thread_state.next */
        {192, 152}, /* thread_state.thread_id */
        {184, 72}, /* thread_state.current_frame */
        {216, 32}, /* thread_state.status */
        {232, 8}, /* interpreter_frame.previous */
        {240, 0}, /* interpreter_frame.executable */
        {248, 56}, /* interpreter_frame.instr_ptr */
        {264, 70}, /* interpreter_frame.owner */
        {256, 72}, /* interpreter_frame.localsplus */
        {296, 128}, /* code_object.qualname */
        {280, 112}, /* code_object.filename */
        {304, 136}, /* code_object.linetable */
        {312, 68}, /* code_object.firstlineno */
        {344, 200}, /* code_object.co_code_adaptive */
        {544, 32}, /* unicode_object.state */
        {560, 40}, /* unicode_object.asciiobject_size */
        {528, 32}, /* bytes_object.ob_sval */
    },
    .opcode_roles =
        "................................................................"
        "......XEF....BB................................................."
        "...........................................................FFFF."
        "............................................XXXXXXXXXXXXXXXXXXXX",
    .opcode_caches =
        "0001010000000000000000000000000000000001300001000000030000110000"
        "0000000010000100009000000004010001111000100040000000010000000000"
        "0000000000000000000000111111111111333333333333333333331111111119"
        "9999999999944110144411333333111000000000000000000000000000000000",
},
{
    .minor = 14,
    .thread_next = 8,
    .thread_id = 152,
    .thread_frame = 72,
    .thread_status = 32,
    .status_active = 16,
    .frame_head_size = 80,
    .frame_previous = 8,
    .frame_code = 0,
    .frame_position = 56,
    .frame_owner = 74,
    .frame_locals = 80,
    .owner_generator = 1,
    .owner_first_shim = 3,
    .reference_tags = 3,
    .code_size = 208,
    .code_name = 128,
    .code_file = 112,
    .code_lines = 136,
    .code_first_line = 68,
    .code_version = 92,
    .code_first_traceable = 192,
    .code_instructions = 208,
    .code_handlers = 40,
    .code_local_count = 72,
    .text_hash = 24,
    .text_state = 32,
    .text_kind_mask = 28,
    .text_compact_mask = 32,
    .text_ascii_mask = 64,
    .text_ascii_data = 40,
    .text_data = 56,
    .bytes_hash = 24,
    .bytes_data = 32,
    .type_instance_size = 32,
    .runtime.finalizing = 32,
    .runtime.interpreters = 40,
    .runtime.gil = 128,
    .runtime.gc = 88,
    .runtime.collecting = 656,
    .runtime.gil_holder = 8,
    .runtime.gil_locked = 16,
    .runtime.gil_cond = 32,
    .values_per_loop = 1,
    .published = {
        {192, 8}, /* thread_state.next */
        {216, 152}, /* thread_state.thread_id */
        {208, 72}, /* thread_state.current_frame */
        {240, 32}, /* thread_state.status */
        {256, 8}, /* interpreter_frame.previous */
        {264, 0}, /* interpreter_frame.executable */
        {272, 56}, /* interpreter_frame.instr_ptr */
        {288, 74}, /* interpreter_frame.owner */
        {280, 80}, /* interpreter_frame.localsplus */
        {336, 128}, /* code_object.qualname */
        {320, 112}, /* code_object.filename */
        {344, 136}, /* code_object.linetable */
        {352, 68}, /* code_object.firstlineno */
        {384, 208}, /* code_object.co_code_adaptive */
        {624, 32}, /* unicode_object.state */
        {640, 40}, /* unicode_object.asciiobject_size */
        {608, 32}, /* bytes_object.ob_sval */
    },
    .opcode_roles =
        "................................................................"
        ".....EF....BB..................................................."
        "...........................................FFFFBB..............."
        "..........................................XXXXXXXXXXXXXXXXXXXXXX",
    .opcode_caches =
        "0005000000000000000000000000000000000013000050000000300311000000"
        "0000001000010000900000000000400010001111001000400000000100000000"
        "0555555555555553333333333333333333333311111111111999999999999900"
        "4411014441133333311100000000000000000000000000000000000000000000",
},
{
    .minor = 15,
    .thread_next = 8,
    .thread_id = 176,
    .thread_frame = 72,
    .thread_status = 32,
    .status_active = 16,
    .frame_head_size = 80,
    .frame_previous = 8,
    .frame_code = 0,
    .frame_position = 56,
    .frame_owner = 74,
    .frame_locals = 80,
    .owner_generator = 1,
    .owner_first_shim = 3,
    .reference_tags = 3,
    .code_size = 208,
    .code_name = 128,
    .code_file = 112,
    .code_lines = 136,
    .code_first_line = 68,
    .code_version = 92,
    .code_first_traceable = 192,
    .code_instructions = 208,
    .code_handlers = 40,
    .code_local_count = 72,
    .text_hash = 24,
    .text_state = 32,
    .text_kind_mask = 28,
    .text_compact_mask = 32,
    .text_ascii_mask = 64,
    .text_ascii_data = 40,
    .text_data = 56,
    .bytes_hash = 24,
    .bytes_data = 32,
    .type_instance_size = 32,
    .runtime.finalizing = 32,
    .runtime.interpreters = 40,
    .runtime.gil = 128,
    .runtime.gc = 88,
    .runtime.collecting = 760,
    .runtime.gil_holder = 8,
    .runtime.gil_locked = 16,
    .runtime.gil_cond = 32,
    .values_per_loop = 2,
    .published = {
        {192, 8}, /* thread_state.next */
        {240, 176}, /* thread_state.thread_id */
        {208, 72}, /* thread_state.current_frame */
        {264, 32}, /* thread_state.status */
        {320, 8}, /* interpreter_frame.previous */
        {328, 0}, /* interpreter_frame.executable */
        {336, 56}, /* interpreter_frame.instr_ptr */
        {352, 74}, /* interpreter_frame.owner */
        {344, 80}, /* interpreter_frame.localsplus */
        {400, 128}, /* code_object.qualname */
        {384, 112}, /* code_object.filename */
        {408, 136}, /* code_object.linetable */
        {416, 68}, /* code_object.firstlineno */
        {448, 208}, /* code_object.co_code_adaptive */
        {720, 32}, /* unicode_object.state */
        {736, 40}, /* unicode_object.asciiobject_size */
        {704, 32}, /* bytes_object.ob_sval */
    },
    .opcode_roles =
        "................................................................"
        "...EF.....BB...................................................."
        "..............................................FFFFF..BB........."
        ".........................................XXXXXXXXXXXXXXXXXXXXXXX",
    .opcode_caches =
        "0005100000000000000000000000000000001300005000000030031100000000"
        "0000101000100009000000000004000100011110010004000000001000000000"
        "1555555555555555333333311333333333333333311111111111111999999999"
        "9999441111111444113333331110000000000000000000000000000000000000",
},
