#include "tests/kit/case.h"

#define DEFAULTS                                                                                   \
    "N=1 H=5 W=10 Y=10 X=20 spare=0 motion=rough reach=2 K=3 a=4 d=8 g=1 j=4 m=2 p=5 s=8 "         \
    "h=1 i=1 gain0=1 gain1=1 gain2=-2 gain3=1 gain4=0.5 gain5=1 gain6=3 gain7=1 "                  \
    "flow3=0 flow4=0 flow5=0 flow6=0 flow7=0 image5=0 image6=0 image7=0"

/* An image has the field's size unless the spec gives another. `spare` channels follow them all. */
static int64_t derive(const problem *p, char letter) {
    if (letter != 'C') return (int64_t)spec_number(p, (letter - 'a') % 3 == 1 ? "Y" : "X", 0);
    const avk_warp_concat_desc *op = p->desc;
    int64_t channels = (int64_t)spec_number(p, "spare", 0);
    for (int i = 0; i < AVK_WARP_CONCAT_IMAGES; i++) channels += op->images[i].shape[1];
    return channels;
}

static void fill(problem *p) {
    const avk_warp_concat_desc *op = p->desc;
    for (int i = 0; i < AVK_WARP_CONCAT_IMAGES; i++) {
        fill_normal(p, &op->images[i], 0, 1);
        fill_motion(p, &op->flows[i], spec_number(p, "reach", 0));
    }
}

static void allow(const problem *exact, problem *allowed) {
    (void)exact;
    allow_sampling(allowed, 32);
}

#define ALL "image5=1 image6=1 image7=1"
#define ALONE "image1=0 flow1=0 image2=0 flow2=0 image3=0 image4=0"
#define LEVEL "Y=1088 X=1920 K=8 a=8 d=8 g=1 j=4 flow2=0 e=544 f=960 spare=3 motion=smooth reach=8"

static const tagged_spec specs[] = {
    {"N=2 spare=4 l2=1e-6", CONFORM | SMOKE},
    {"H=" SMALL_EDGES " W=9/20/33 K=1/3/4/8 spare=0/3/4/1"},
    {"W=" SMALL_EDGES " H=5/2/10 Y=10/3 X=20/33/1 motion=smooth/rough/whole"},
    {"H=10 W=20 K=8/4/3 spare=7/3/0"},
    {ALL " n=3/10/31 o=7/40/20 q=1/5 t=5 u=10 flow6=0 spare=5/0"},
    {ALL " flow5=1 flow6=1 flow7=1 s=8/70"},
    {ALONE " flow0=0/1"},
    {"flow0.type=float32 flow2.type=float32/same image4.type=float32 image1.type=same/float32 "
     "spare=4"},
    {"motion=wild Y=30 X=40 H=30/15 W=40/20 spare=4"},
    {"image0.nan=1 image4.inf=1 H=10/5 W=20/10"},
    {"N=0/3 image1.broadcast=0/1"},
    {"Y=400 X=400 H=400 W=400 K=4 a=4 image2=0 flow2=0 spare=3 types=float16"},
    {ALONE " N=70000/1 K=1/70000 Y=1 X=2 H=1 W=1 types=float32"},

    {"Y=70 X=300 H=35 W=150", THREADED},
    {ALONE " Y=33 X=63 H=33 W=63", LARGE},
    {"Y=3 X=4 H=2 W=3 a=1 d=1 j=1 spare=1", OCLGRIND},
    {"spare=-1", REFUSED, .message = "expected at least the images' 20"},
    {"flow3=1", REFUSED, .message = "expected the size of image0"},
    {"flow5=1", REFUSED, .message = "image5 is absent"},
    {LEVEL " H=1088 W=1920", BENCHMARK, .name = "warp concat", .on_cpu = "H=272 W=480",
     .cuda = "tiles", .opencl = "compact"},
    {0},
};

const op_case warp_concat_case = {.op = "warp_concat",
                                  .defaults = DEFAULTS,
                                  .derive = derive,
                                  .fill = fill,
                                  .allow = allow,
                                  .specs = specs};
