/* avkern: custom kernels for video and audio models. This header brings in the whole C API but
 * <avkern/opencl.h>. */
#ifndef AVKERN_AVKERN_H
#define AVKERN_AVKERN_H

#include <avkern/context.h>
#include <avkern/status.h>
#include <avkern/table.h>
#include <avkern/tensor.h>

#include <avkern/ops/adacof.h>
#include <avkern/ops/alias_free_snake.h>
#include <avkern/ops/balancer.h>
#include <avkern/ops/conv_epilogue.h>
#include <avkern/ops/correlation.h>
#include <avkern/ops/correlation_lookup.h>
#include <avkern/ops/costvol.h>
#include <avkern/ops/denoise_step.h>
#include <avkern/ops/distance_transform.h>
#include <avkern/ops/resize_add.h>
#include <avkern/ops/sepconv.h>
#include <avkern/ops/snake.h>
#include <avkern/ops/softsplat.h>
#include <avkern/ops/warp.h>
#include <avkern/ops/warp_blend.h>
#include <avkern/ops/warp_concat.h>

#endif
