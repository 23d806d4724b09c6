/* Bursts of independent FP32 multiply-adds, for measuring a device's peak. Each returns when the
 * work is done, with the number of instructions, a lane counting as one; 0 if it could not run. */
#ifndef BENCH_PEAK_H
#define BENCH_PEAK_H

#include <avkern/avkern.h>

#ifdef __cplusplus
extern "C" {
#endif

double burst_cpu(void);
double burst_cuda(int device);
double burst_opencl(avk_context *context);

#ifdef __cplusplus
}
#endif

#endif
