/* The public headers of release 1.0.0, joined, without their comments. Never edit this. */
#include <stddef.h>
#include <stdint.h>
#define AVK_VERSION_MAJOR 1
#define AVK_VERSION_MINOR 0
#define AVK_VERSION_PATCH 0
#if defined(__GNUC__)
#define AVK_VISIBLE __attribute__((visibility("default")))
#else
#define AVK_VISIBLE
#endif
#ifdef __cplusplus
#define AVK_API extern "C" AVK_VISIBLE
#else
#define AVK_API extern AVK_VISIBLE
#endif
typedef enum avk_status {
    AVK_OK = 0,
    AVK_ERROR_ARGUMENT = 1,
    AVK_ERROR_SHAPE = 2,
    AVK_ERROR_TYPE = 3,
    AVK_ERROR_LAYOUT = 4,
    AVK_ERROR_LOCATION = 5,
    AVK_ERROR_WORKSPACE = 6,
    AVK_ERROR_UNSUPPORTED = 7,
    AVK_ERROR_NO_DEVICE = 8,
    AVK_ERROR_MEMORY = 9,
    AVK_ERROR_DEVICE = 10
} avk_status;
AVK_API const char *avk_version(void);
AVK_API const char *avk_status_name(avk_status status);
AVK_API const char *avk_last_error(void);
#define AVK_MAX_RANK 8
typedef enum avk_dtype {
    AVK_ABSENT = 0,
    AVK_FLOAT32 = 1,
    AVK_FLOAT16 = 2,
    AVK_BFLOAT16 = 3,
    AVK_FLOAT64 = 4
} avk_dtype;
typedef enum avk_memory {
    AVK_MEMORY_HOST = 0,
    AVK_MEMORY_CUDA = 1,
    AVK_MEMORY_OPENCL = 2
} avk_memory;
typedef struct avk_tensor {
    void *data;
    uint64_t offset;
    int32_t memory;
    int32_t device;
    int32_t dtype;
    int32_t rank;
    int64_t shape[AVK_MAX_RANK];
    int64_t strides[AVK_MAX_RANK];
    uint64_t reserved[2];
} avk_tensor;
AVK_API avk_tensor avk_host_tensor(const void *data, avk_dtype dtype, int rank,
                                   const int64_t *shape);
AVK_API avk_tensor avk_cuda_tensor(const void *data, int device, avk_dtype dtype, int rank,
                                   const int64_t *shape);
AVK_API int64_t avk_element_count(const avk_tensor *tensor);
AVK_API size_t avk_dtype_size(avk_dtype dtype);
AVK_API const char *avk_dtype_name(avk_dtype dtype);
typedef struct avk_device_info {
    uint64_t size;
    char name[32];
    char description[128];
    char reason[256];
    int32_t available;
    int32_t is_gpu;
    int32_t memory;
    int32_t index;
} avk_device_info;
AVK_API int avk_device_count(void);
AVK_API avk_status avk_device_at(int index, avk_device_info *info);
typedef struct avk_context avk_context;
typedef struct avk_open_options {
    uint64_t size;
    const char *device;
    int64_t threads;
} avk_open_options;
AVK_API avk_status avk_open(const char *device, avk_context **context);
AVK_API avk_status avk_open_with(const avk_open_options *options, avk_context **context);
AVK_API void avk_close(avk_context *context);
AVK_API avk_status avk_context_device(const avk_context *context, avk_device_info *info);
typedef struct avk_call_options {
    uint64_t size;
    void *stream;
    void *workspace;
    uint64_t workspace_offset;
    uint64_t workspace_size;
    const char *kernel;
    int64_t threads;
} avk_call_options;
AVK_API avk_status avk_alloc(avk_context *context, avk_dtype dtype, int rank, const int64_t *shape,
                             avk_tensor *tensor);
AVK_API void avk_free(avk_context *context, avk_tensor *tensor);
AVK_API avk_status avk_copy(avk_context *context, const avk_tensor *to, const avk_tensor *from,
                            const avk_call_options *options);
AVK_API avk_status avk_wait(avk_context *context, void *stream);
typedef struct avk_op {
    const char *name;
    uint64_t desc_size;
} avk_op;
typedef enum avk_type_rule {
    AVK_TYPE_DATA = 0,
    AVK_TYPE_PARAMETER = 1,
    AVK_TYPE_ANY = 2,
    AVK_TYPE_GRADIENT = 3
} avk_type_rule;
typedef struct avk_operand {
    const char *name;
    uint64_t offset;
    const char *shape;
    int32_t is_output;
    int32_t is_optional;
    int64_t type_rule;
    const char *gradient_of;
    const char *may_be;
} avk_operand;
typedef struct avk_scalar {
    const char *name;
    uint64_t offset;
    int64_t is_integer;
    double min, max;
} avk_scalar;
AVK_API const avk_op *avk_op_at(int index);
AVK_API const avk_op *avk_op_named(const char *name);
AVK_API const avk_operand *avk_operand_at(const avk_op *op, int index);
AVK_API const avk_scalar *avk_scalar_at(const avk_op *op, int index);
AVK_API const char *avk_kernel_name(const avk_context *context, const avk_op *op, int index);
typedef struct avk_plan {
    uint64_t size;
    const char *device;
    const char *kernel;
    uint64_t workspace_size;
    uint64_t copied_bytes;
    uint64_t operand_bytes;
    double instructions;
} avk_plan;
AVK_API avk_status avk_query(avk_context *context, const avk_op *op, const void *desc,
                             const avk_call_options *options, avk_plan *plan);
AVK_API avk_status avk_run(avk_context *context, const avk_op *op, const void *desc,
                           const avk_call_options *options);
AVK_API avk_status avk_prepare(avk_context *context, const avk_op *op, avk_dtype dtype);
typedef struct avk_opencl_handles {
    uint64_t size;
    void *context;
    void *device;
    void *queue;
} avk_opencl_handles;
AVK_API avk_status avk_open_opencl(const avk_opencl_handles *handles, avk_context **context);
AVK_API avk_status avk_context_opencl(const avk_context *context, avk_opencl_handles *handles);
AVK_API avk_tensor avk_opencl_tensor(void *buffer, uint64_t offset, avk_dtype dtype, int rank,
                                     const int64_t *shape);
typedef struct avk_adacof_desc {
    uint64_t size;
    avk_tensor input;
    avk_tensor weight, offset_y, offset_x;
    avk_tensor output;
    int64_t dilation;
} avk_adacof_desc;
AVK_API avk_status avk_adacof(avk_context *context, const avk_adacof_desc *desc,
                              const avk_call_options *options);
typedef struct avk_adacof_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, weight, offset_y, offset_x;
    avk_tensor grad_input, grad_weight, grad_offset_y, grad_offset_x;
    int64_t dilation;
} avk_adacof_backward_desc;
AVK_API avk_status avk_adacof_backward(avk_context *context, const avk_adacof_backward_desc *desc,
                                       const avk_call_options *options);
typedef struct avk_alias_free_snake_desc {
    uint64_t size;
    avk_tensor input;
    avk_tensor alpha;
    avk_tensor beta;
    avk_tensor up, down;
    avk_tensor output;
    int64_t linear_scale;
} avk_alias_free_snake_desc;
AVK_API avk_status avk_alias_free_snake(avk_context *context, const avk_alias_free_snake_desc *desc,
                                        const avk_call_options *options);
typedef struct avk_alias_free_snake_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, alpha, beta, up, down;
    avk_tensor grad_input, grad_alpha, grad_beta;
    int64_t linear_scale;
} avk_alias_free_snake_backward_desc;
AVK_API avk_status avk_alias_free_snake_backward(avk_context *context,
                                                 const avk_alias_free_snake_backward_desc *desc,
                                                 const avk_call_options *options);
typedef struct avk_balancer_backward_desc {
    uint64_t size;
    avk_tensor input;
    avk_tensor grad_output;
    avk_tensor grad_input;
    double min_mean, max_mean;
    double min_rms, max_rms;
    double grad_scale;
    int64_t channel_dim;
} avk_balancer_backward_desc;
AVK_API avk_status avk_balancer_backward(avk_context *context,
                                         const avk_balancer_backward_desc *desc,
                                         const avk_call_options *options);
typedef struct avk_correlation_desc {
    uint64_t size;
    avk_tensor one, two;
    avk_tensor output;
} avk_correlation_desc;
AVK_API avk_status avk_correlation(avk_context *context, const avk_correlation_desc *desc,
                                   const avk_call_options *options);
typedef struct avk_correlation_backward_desc {
    uint64_t size;
    avk_tensor grad_output, one, two;
    avk_tensor grad_one, grad_two;
} avk_correlation_backward_desc;
AVK_API avk_status avk_correlation_backward(avk_context *context,
                                            const avk_correlation_backward_desc *desc,
                                            const avk_call_options *options);
typedef struct avk_costvol_desc {
    uint64_t size;
    avk_tensor one, two;
    avk_tensor output;
} avk_costvol_desc;
AVK_API avk_status avk_costvol(avk_context *context, const avk_costvol_desc *desc,
                               const avk_call_options *options);
typedef struct avk_costvol_backward_desc {
    uint64_t size;
    avk_tensor grad_output, one, two;
    avk_tensor grad_one, grad_two;
} avk_costvol_backward_desc;
AVK_API avk_status avk_costvol_backward(avk_context *context, const avk_costvol_backward_desc *desc,
                                        const avk_call_options *options);
typedef struct avk_denoise_step_desc {
    uint64_t size;
    avk_tensor latent, noise;
    avk_tensor batch_alpha;
    avk_tensor output;
    double alpha;
} avk_denoise_step_desc;
AVK_API avk_status avk_denoise_step(avk_context *context, const avk_denoise_step_desc *desc,
                                    const avk_call_options *options);
typedef struct avk_denoise_step_backward_desc {
    uint64_t size;
    avk_tensor grad_output, batch_alpha;
    avk_tensor grad_latent, grad_noise;
    double alpha;
} avk_denoise_step_backward_desc;
AVK_API avk_status avk_denoise_step_backward(avk_context *context,
                                             const avk_denoise_step_backward_desc *desc,
                                             const avk_call_options *options);
typedef struct avk_distance_transform_desc {
    uint64_t size;
    avk_tensor mask;
    avk_tensor output;
} avk_distance_transform_desc;
AVK_API avk_status avk_distance_transform(avk_context *context,
                                          const avk_distance_transform_desc *desc,
                                          const avk_call_options *options);
typedef struct avk_sepconv_desc {
    uint64_t size;
    avk_tensor input;
    avk_tensor vertical;
    avk_tensor horizontal;
    avk_tensor output;
    int64_t compensated;
} avk_sepconv_desc;
AVK_API avk_status avk_sepconv(avk_context *context, const avk_sepconv_desc *desc,
                               const avk_call_options *options);
typedef struct avk_sepconv_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, vertical, horizontal;
    avk_tensor grad_input, grad_vertical, grad_horizontal;
    int64_t compensated;
} avk_sepconv_backward_desc;
AVK_API avk_status avk_sepconv_backward(avk_context *context, const avk_sepconv_backward_desc *desc,
                                        const avk_call_options *options);
typedef enum avk_splat_mode {
    AVK_SPLAT_SUM = 0,
    AVK_SPLAT_AVG = 1,
    AVK_SPLAT_LINEAR = 2,
    AVK_SPLAT_SOFT = 3
} avk_splat_mode;
typedef enum avk_splat_eps {
    AVK_SPLAT_EPS_ADD = 0,
    AVK_SPLAT_EPS_ZERO = 1,
    AVK_SPLAT_EPS_CLIP = 2
} avk_splat_eps;
typedef struct avk_softsplat_desc {
    uint64_t size;
    avk_tensor input;
    avk_tensor flow;
    avk_tensor metric;
    avk_tensor output;
    int64_t mode;
    int64_t eps;
    int64_t deterministic;
} avk_softsplat_desc;
AVK_API avk_status avk_softsplat(avk_context *context, const avk_softsplat_desc *desc,
                                 const avk_call_options *options);
typedef struct avk_softsplat_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, flow, metric;
    avk_tensor grad_input, grad_flow, grad_metric;
    int64_t mode, eps, deterministic;
} avk_softsplat_backward_desc;
AVK_API avk_status avk_softsplat_backward(avk_context *context,
                                          const avk_softsplat_backward_desc *desc,
                                          const avk_call_options *options);
