/* Holds the router to the cases, by queries alone: no kernel runs. */
#ifndef TESTS_ROUTING_H
#define TESTS_ROUTING_H

#include "tests/c/support.h"

typedef enum device_kind { ON_H100, ON_GEFORCE, ON_TURING, ON_OPENCL, ON_CPU } device_kind;

/* What the router would do with the row's problem, were its operands on the device. */
avk_plan plan_for(avk_context *context, const op_case *definition, const tagged_spec *row);

/* Each benchmark row gets the kernel that it names for this kind of device. */
void check_benchmark_kernels(avk_context *context, device_kind kind);
void check_channels_last_is_not_copied(avk_context *context);

#endif
