// What a CUDA compiler's own host code expects of the runtime. The build includes this first in
// each .cu file, so that the file hands its fatbin and its kernels' names to kernels.c as it is
// loaded.
//
// The functions are local to the file: a program that links the static library may also link
// NVIDIA's runtime, which defines the same symbols.
#pragma once

// Returns a handle for the other, or null for want of memory.
extern "C" void *avk_cuda_add_fatbin(const void *fatbin);
extern "C" void avk_cuda_add_kernel(void *fatbin, const void *address, const char *name);

namespace avk::registration {

#define AVK_DEFINE_SYMBOL(symbol, Result, function, parameters)                                    \
    __attribute__((used, noinline)) static Result function parameters __asm__(symbol);             \
    static Result function parameters

// __fatBinC_Wrapper_t, of the toolkit's fatbinary_section.h.
struct Wrapper {
    int magic, version;
    const void *fatbin;
};

AVK_DEFINE_SYMBOL("__cudaRegisterFatBinary", void *, add_fatbin, (const Wrapper *wrapper)) {
    return avk_cuda_add_fatbin(wrapper->fatbin);
}

AVK_DEFINE_SYMBOL("__cudaRegisterFunction", void, add_kernel,
                  (void *fatbin, const void *address, char *, const char *name, int, void *, void *,
                   void *, void *, int *)) {
    avk_cuda_add_kernel(fatbin, address, name);
}

AVK_DEFINE_SYMBOL("__cudaRegisterFatBinaryEnd", void, end_fatbin, (void *)) {}
AVK_DEFINE_SYMBOL("__cudaUnregisterFatBinary", void, forget_fatbin, (void *)) {}

// The rest is named only by code that never runs. On the host a kernel is a function that serves
// the <<< >>> syntax, and `launch` takes no more than its address.
#define AVK_NEVER_CALLED(name)                                                                     \
    AVK_DEFINE_SYMBOL(#name, int, unused##name, ()) {                                              \
        return 1;                                                                                  \
    }

// NOLINTBEGIN(bugprone-reserved-identifier)
AVK_NEVER_CALLED(__cudaPopCallConfiguration)
AVK_NEVER_CALLED(__cudaGetKernel)
AVK_NEVER_CALLED(__cudaLaunchKernel)
AVK_NEVER_CALLED(__cudaInitModule)
AVK_NEVER_CALLED(cudaLaunchKernel)
// NOLINTEND(bugprone-reserved-identifier)

#undef AVK_NEVER_CALLED
#undef AVK_DEFINE_SYMBOL

} // namespace avk::registration
