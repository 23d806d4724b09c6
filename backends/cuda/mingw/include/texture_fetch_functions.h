/* Empty. clang 19 includes this header, which CUDA 13 lacks and the backend does not use. */
