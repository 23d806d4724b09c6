/* Every op, once. The core's table and each backend's kernel table expand this list, so an op that
 * one of them lacks fails to link. */
#ifndef AVK_CORE_OP_LIST_H
#define AVK_CORE_OP_LIST_H

#define AVK_FOR_EACH_OP(X)                                                                         \
    X(sepconv)                                                                                     \
    X(sepconv_backward)                                                                            \
    X(costvol)                                                                                     \
    X(costvol_backward)                                                                            \
    X(alias_free_snake)                                                                            \
    X(alias_free_snake_backward)                                                                   \
    X(balancer_backward)                                                                           \
    X(denoise_step)                                                                                \
    X(denoise_step_backward)                                                                       \
    X(correlation)                                                                                 \
    X(correlation_backward)                                                                        \
    X(softsplat)                                                                                   \
    X(softsplat_backward)                                                                          \
    X(adacof)                                                                                      \
    X(adacof_backward)                                                                             \
    X(distance_transform)                                                                          \
    X(warp)                                                                                        \
    X(warp_backward)                                                                               \
    X(warp_blend)                                                                                  \
    X(warp_concat)                                                                                 \
    X(resize_add)                                                                                  \
    X(conv_epilogue)                                                                               \
    X(correlation_lookup)                                                                          \
    X(correlation_lookup_backward)                                                                 \
    X(snake)                                                                                       \
    X(snake_backward)

#define AVK_OP_ID(name) AVK_OP_##name,
typedef enum avk_op_id { AVK_FOR_EACH_OP(AVK_OP_ID) AVK_OP_COUNT } avk_op_id;
#undef AVK_OP_ID

#endif
