/* What backends share of balancer_backward. Its operands reach a kernel as [outer, rows, channels]
 * or [outer, rows, channels, columns], with the output's fastest dimension last, and channel_dim 2.
 */
#ifndef AVK_CORE_OPS_BALANCER_H
#define AVK_CORE_OPS_BALANCER_H

#define AVK_BALANCER_EPSILON 1e-20

#endif
