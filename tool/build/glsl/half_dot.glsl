// OpFDot2MixAcc32VALVE, of SPV_VALVE_mixed_float_dot_product.
spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [6912], id = 6916)
float mixed_dot(f16vec2 a, f16vec2 b, float sum);
