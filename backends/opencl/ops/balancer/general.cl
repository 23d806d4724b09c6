// The unit of passes.cl is one element, so any strides will do.

typedef float unit;
#define UNIT_SIZE 1
#define LOAD load
#define LOAD_AS load_as
#define STORE store
