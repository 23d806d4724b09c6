/* Where the fields of the public structs lie. A later release may append fields to a struct that
 * starts with its size, and may change none of these. Compiled as C99 and as C++, with -Wpadded. */
#include <avkern/avkern.h>
#include <avkern/opencl.h>

#define HOLDS(name, condition) typedef char(name)[(condition) ? 1 : -1]
#define AT(type, field, place) HOLDS(type##_##field, offsetof(type, field) == (place))

/* The n-th tensor of a descriptor, and the m-th number after n tensors. */
#define TENSOR(op, field, n) AT(avk_##op##_desc, field, 8 + 176 * (n))
#define NUMBER(op, field, n, m) AT(avk_##op##_desc, field, 8 + 176 * (n) + 8 * (m))

/* The enumerations that no function's signature names, so that abidiff does not see them. */
HOLDS(memories, AVK_MEMORY_HOST == 0 && AVK_MEMORY_CUDA == 1 && AVK_MEMORY_OPENCL == 2);
HOLDS(type_rules,
      AVK_TYPE_DATA == 0 && AVK_TYPE_PARAMETER == 1 && AVK_TYPE_ANY == 2 && AVK_TYPE_GRADIENT == 3);
HOLDS(splat_modes,
      AVK_SPLAT_SUM == 0 && AVK_SPLAT_AVG == 1 && AVK_SPLAT_LINEAR == 2 && AVK_SPLAT_SOFT == 3);
HOLDS(splat_rules, AVK_SPLAT_EPS_ADD == 0 && AVK_SPLAT_EPS_ZERO == 1 && AVK_SPLAT_EPS_CLIP == 2);
HOLDS(paddings, AVK_PADDING_BORDER == 0 && AVK_PADDING_ZEROS == 1);
HOLDS(causal_forms, AVK_CAUSAL_NONE == 0 && AVK_CAUSAL_DOWN == 1 && AVK_CAUSAL_BOTH == 2);

HOLDS(tensor_size, sizeof(avk_tensor) == 176);
AT(avk_tensor, offset, 8);
AT(avk_tensor, memory, 16);
AT(avk_tensor, device, 20);
AT(avk_tensor, dtype, 24);
AT(avk_tensor, rank, 28);
AT(avk_tensor, shape, 32);
AT(avk_tensor, strides, 96);
AT(avk_tensor, reserved, 160);

AT(avk_device_info, name, 8);
AT(avk_device_info, description, 40);
AT(avk_device_info, reason, 168);
AT(avk_device_info, available, 424);
AT(avk_device_info, is_gpu, 428);
AT(avk_device_info, memory, 432);
AT(avk_device_info, index, 436);

AT(avk_open_options, device, 8);
AT(avk_open_options, threads, 16);

AT(avk_call_options, stream, 8);
AT(avk_call_options, workspace, 16);
AT(avk_call_options, workspace_offset, 24);
AT(avk_call_options, workspace_size, 32);
AT(avk_call_options, kernel, 40);
AT(avk_call_options, threads, 48);

AT(avk_op, desc_size, 8);
AT(avk_op, first_desc_size, 16);

AT(avk_choice, min, 8);
AT(avk_choice, max, 16);

AT(avk_output_shape, like, 8);
AT(avk_output_shape, rank, 12);
AT(avk_output_shape, sizes, 16);
AT(avk_output_shape, from_operand, 80);
AT(avk_output_shape, from_dimension, 112);
AT(avk_output_shape, from_choice, 144);

AT(avk_operand, offset, 8);
AT(avk_operand, shape, 16);
AT(avk_operand, is_output, 24);
AT(avk_operand, is_optional, 28);
AT(avk_operand, type_rule, 32);
AT(avk_operand, gradient_of, 40);
AT(avk_operand, may_be, 48);

AT(avk_scalar, offset, 8);
AT(avk_scalar, is_integer, 16);
AT(avk_scalar, min, 24);
AT(avk_scalar, max, 32);

AT(avk_plan, device, 8);
AT(avk_plan, kernel, 16);
AT(avk_plan, workspace_size, 24);
AT(avk_plan, copied_bytes, 32);
AT(avk_plan, operand_bytes, 40);
AT(avk_plan, instructions, 48);

TENSOR(adacof, input, 0);
TENSOR(adacof, weight, 1);
TENSOR(adacof, offset_y, 2);
TENSOR(adacof, offset_x, 3);
TENSOR(adacof, output, 4);
NUMBER(adacof, dilation, 5, 0);

TENSOR(adacof_backward, grad_output, 0);
TENSOR(adacof_backward, input, 1);
TENSOR(adacof_backward, weight, 2);
TENSOR(adacof_backward, offset_y, 3);
TENSOR(adacof_backward, offset_x, 4);
TENSOR(adacof_backward, grad_input, 5);
TENSOR(adacof_backward, grad_weight, 6);
TENSOR(adacof_backward, grad_offset_y, 7);
TENSOR(adacof_backward, grad_offset_x, 8);
NUMBER(adacof_backward, dilation, 9, 0);

TENSOR(alias_free_snake, input, 0);
TENSOR(alias_free_snake, alpha, 1);
TENSOR(alias_free_snake, beta, 2);
TENSOR(alias_free_snake, up, 3);
TENSOR(alias_free_snake, down, 4);
TENSOR(alias_free_snake, output, 5);
NUMBER(alias_free_snake, linear_scale, 6, 0);
NUMBER(alias_free_snake, causal, 6, 1);
NUMBER(alias_free_snake, bias, 6, 2);

TENSOR(alias_free_snake_backward, grad_output, 0);
TENSOR(alias_free_snake_backward, input, 1);
TENSOR(alias_free_snake_backward, alpha, 2);
TENSOR(alias_free_snake_backward, beta, 3);
TENSOR(alias_free_snake_backward, up, 4);
TENSOR(alias_free_snake_backward, down, 5);
TENSOR(alias_free_snake_backward, grad_input, 6);
TENSOR(alias_free_snake_backward, grad_alpha, 7);
TENSOR(alias_free_snake_backward, grad_beta, 8);
NUMBER(alias_free_snake_backward, linear_scale, 9, 0);
NUMBER(alias_free_snake_backward, causal, 9, 1);
NUMBER(alias_free_snake_backward, bias, 9, 2);

TENSOR(balancer_backward, input, 0);
TENSOR(balancer_backward, grad_output, 1);
TENSOR(balancer_backward, grad_input, 2);
NUMBER(balancer_backward, min_mean, 3, 0);
NUMBER(balancer_backward, max_mean, 3, 1);
NUMBER(balancer_backward, min_rms, 3, 2);
NUMBER(balancer_backward, max_rms, 3, 3);
NUMBER(balancer_backward, grad_scale, 3, 4);
NUMBER(balancer_backward, channel_dim, 3, 5);

TENSOR(correlation, one, 0);
TENSOR(correlation, two, 1);
TENSOR(correlation, output, 2);
NUMBER(correlation, dilation, 3, 0);

TENSOR(correlation_backward, grad_output, 0);
TENSOR(correlation_backward, one, 1);
TENSOR(correlation_backward, two, 2);
TENSOR(correlation_backward, grad_one, 3);
TENSOR(correlation_backward, grad_two, 4);
NUMBER(correlation_backward, dilation, 5, 0);

TENSOR(costvol, one, 0);
TENSOR(costvol, two, 1);
TENSOR(costvol, output, 2);

TENSOR(costvol_backward, grad_output, 0);
TENSOR(costvol_backward, one, 1);
TENSOR(costvol_backward, two, 2);
TENSOR(costvol_backward, grad_one, 3);
TENSOR(costvol_backward, grad_two, 4);

TENSOR(denoise_step, latent, 0);
TENSOR(denoise_step, noise, 1);
TENSOR(denoise_step, batch_alpha, 2);
TENSOR(denoise_step, output, 3);
NUMBER(denoise_step, alpha, 4, 0);

TENSOR(denoise_step_backward, grad_output, 0);
TENSOR(denoise_step_backward, batch_alpha, 1);
TENSOR(denoise_step_backward, grad_latent, 2);
TENSOR(denoise_step_backward, grad_noise, 3);
NUMBER(denoise_step_backward, alpha, 4, 0);

TENSOR(distance_transform, mask, 0);
TENSOR(distance_transform, output, 1);

TENSOR(sepconv, input, 0);
TENSOR(sepconv, vertical, 1);
TENSOR(sepconv, horizontal, 2);
TENSOR(sepconv, output, 3);
NUMBER(sepconv, compensated, 4, 0);

TENSOR(sepconv_backward, grad_output, 0);
TENSOR(sepconv_backward, input, 1);
TENSOR(sepconv_backward, vertical, 2);
TENSOR(sepconv_backward, horizontal, 3);
TENSOR(sepconv_backward, grad_input, 4);
TENSOR(sepconv_backward, grad_vertical, 5);
TENSOR(sepconv_backward, grad_horizontal, 6);
NUMBER(sepconv_backward, compensated, 7, 0);

TENSOR(softsplat, input, 0);
TENSOR(softsplat, flow, 1);
TENSOR(softsplat, metric, 2);
TENSOR(softsplat, output, 3);
NUMBER(softsplat, mode, 4, 0);
NUMBER(softsplat, eps, 4, 1);
NUMBER(softsplat, deterministic, 4, 2);

TENSOR(softsplat_backward, grad_output, 0);
TENSOR(softsplat_backward, input, 1);
TENSOR(softsplat_backward, flow, 2);
TENSOR(softsplat_backward, metric, 3);
TENSOR(softsplat_backward, grad_input, 4);
TENSOR(softsplat_backward, grad_flow, 5);
TENSOR(softsplat_backward, grad_metric, 6);
NUMBER(softsplat_backward, mode, 7, 0);
NUMBER(softsplat_backward, eps, 7, 1);
NUMBER(softsplat_backward, deterministic, 7, 2);

TENSOR(conv_epilogue, input, 0);
TENSOR(conv_epilogue, bias, 1);
TENSOR(conv_epilogue, gain, 2);
TENSOR(conv_epilogue, skip, 3);
TENSOR(conv_epilogue, slopes, 4);
TENSOR(conv_epilogue, output, 5);
NUMBER(conv_epilogue, slope, 6, 0);

TENSOR(correlation_lookup, one, 0);
TENSOR(correlation_lookup, coords, 1);
TENSOR(correlation_lookup, levels, 2);
TENSOR(correlation_lookup, output, 10);

TENSOR(correlation_lookup_backward, grad_output, 0);
TENSOR(correlation_lookup_backward, one, 1);
TENSOR(correlation_lookup_backward, coords, 2);
TENSOR(correlation_lookup_backward, levels, 3);
TENSOR(correlation_lookup_backward, grad_one, 11);
TENSOR(correlation_lookup_backward, grad_coords, 12);
TENSOR(correlation_lookup_backward, grad_levels, 13);

TENSOR(resize_add, base, 0);
TENSOR(resize_add, input, 1);
TENSOR(resize_add, output, 2);
NUMBER(resize_add, gain, 3, 0);

TENSOR(snake, input, 0);
TENSOR(snake, alpha, 1);
TENSOR(snake, beta, 2);
TENSOR(snake, bias, 3);
TENSOR(snake, output, 4);
NUMBER(snake, linear_scale, 5, 0);

TENSOR(snake_backward, grad_output, 0);
TENSOR(snake_backward, input, 1);
TENSOR(snake_backward, alpha, 2);
TENSOR(snake_backward, beta, 3);
TENSOR(snake_backward, bias, 4);
TENSOR(snake_backward, grad_input, 5);
TENSOR(snake_backward, grad_alpha, 6);
TENSOR(snake_backward, grad_beta, 7);
TENSOR(snake_backward, grad_bias, 8);
NUMBER(snake_backward, linear_scale, 9, 0);

TENSOR(warp, input, 0);
TENSOR(warp, flow, 1);
TENSOR(warp, output, 2);
NUMBER(warp, padding, 3, 0);

TENSOR(warp_backward, grad_output, 0);
TENSOR(warp_backward, input, 1);
TENSOR(warp_backward, flow, 2);
TENSOR(warp_backward, grad_input, 3);
TENSOR(warp_backward, grad_flow, 4);
NUMBER(warp_backward, padding, 5, 0);
NUMBER(warp_backward, deterministic, 5, 1);

TENSOR(warp_blend, one, 0);
TENSOR(warp_blend, two, 1);
TENSOR(warp_blend, flow, 2);
TENSOR(warp_blend, logit, 3);
TENSOR(warp_blend, output, 4);

TENSOR(warp_concat, images, 0);
TENSOR(warp_concat, flows, 8);
TENSOR(warp_concat, output, 16);
NUMBER(warp_concat, gains, 17, 0);

AT(avk_opencl_handles, context, 8);
AT(avk_opencl_handles, device, 16);
AT(avk_opencl_handles, queue, 24);
