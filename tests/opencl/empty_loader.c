/* A loader that has none of OpenCL's functions. */
const int empty_loader = 1;
