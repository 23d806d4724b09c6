/* What backends share of denoise_step. Its operands reach a kernel as [batch, rows, columns], with
 * the output's fastest dimension last. Without batch_alpha the first is just more rows. */
#ifndef AVK_CORE_OPS_DENOISE_STEP_H
#define AVK_CORE_OPS_DENOISE_STEP_H

#define AVK_DENOISE_EPSILON 1e-8

#endif
