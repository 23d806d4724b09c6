/* The constants of softsplat that backends share. */
#ifndef AVK_CORE_OPS_SOFTSPLAT_H
#define AVK_CORE_OPS_SOFTSPLAT_H

#define AVK_SPLAT_EPSILON 1e-7

#endif
