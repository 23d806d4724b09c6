/* One denoise step, on the best device that this machine has. */
#include <avkern/avkern.h>
#include <stdio.h>

int main(void) {
    float latent[] = {1, 2, 3, 4}, noise[] = {1, 1, -1, -1}, clean[4] = {0};
    const int64_t shape[] = {4};
    const avk_denoise_step_desc step = {
        .size = sizeof step,
        .latent = avk_host_tensor(latent, AVK_FLOAT32, 1, shape),
        .noise = avk_host_tensor(noise, AVK_FLOAT32, 1, shape),
        .output = avk_host_tensor(clean, AVK_FLOAT32, 1, shape),
        .alpha = 0.25,
    };
    avk_context *context;
    avk_status status = avk_open(NULL, &context);
    if (status == AVK_OK) status = avk_denoise_step(context, &step, NULL);
    avk_close(context);
    if (status != AVK_OK) {
        fprintf(stderr, "%s\n", avk_last_error());
        return 1;
    }
    printf("%g %g %g %g\n", clean[0], clean[1], clean[2], clean[3]); /* 0.5 2.5 7.5 9.5 */
    return 0;
}
