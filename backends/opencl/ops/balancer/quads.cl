// The unit of passes.cl is four elements: four columns, or if there is only one, four channels. The
// host passes the sizes of those two dimensions in such units.

typedef float4 unit;
#define UNIT_SIZE 4
#define LOAD load_quad
#define LOAD_AS load_quad_as
#define STORE store_quad
