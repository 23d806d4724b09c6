/* What follows a convolution, in one pass. With v = (input + bias[c]) gain[c] + skip:
 *     output = v > 0 ? v : slope v
 * A slope of 0 is ReLU, and 1 no activation. bias, gain and slopes are each float32 or of the
 * data's type. The output may be the input. */
#ifndef AVKERN_OPS_CONV_EPILOGUE_H
#define AVKERN_OPS_CONV_EPILOGUE_H

#include <avkern/context.h>

typedef struct avk_conv_epilogue_desc {
    uint64_t size;
    avk_tensor input;      /* [N, C, H, W] */
    avk_tensor bias, gain; /* [C] each; optional */
    avk_tensor skip;       /* [N, C, H, W]; optional */
    avk_tensor slopes;     /* [C], as in PReLU, in place of `slope`; optional */
    avk_tensor output;     /* [N, C, H, W] */
    double slope;
} avk_conv_epilogue_desc;

AVK_API avk_status avk_conv_epilogue(avk_context *context, const avk_conv_epilogue_desc *desc,
                                     const avk_call_options *options);

#endif
