/* With _WIN32 set, CUDA's header takes the compiler for MSVC. It then relies on glibc's __isinf. */
#pragma push_macro("_WIN32")
#undef _WIN32
#define __isinf __builtin_isinf
#include_next <crt/math_functions.hpp>
#undef __isinf
#pragma pop_macro("_WIN32")
