from goldens import draw, write
from ops import definitions


def cases():
    x, flow, other = draw(1, 2, 4, 5), draw(1, 2, 4, 5, step=1 / 4), draw(1, 1, 3, 2)
    output = definitions.warp_concat([x, other], [flow, None], (2, 7), [1, -2], 4)
    spec = "K=2 Y=4 X=5 d=1 e=3 f=2 H=2 W=7 spare=1 image1=0 flow1=0 flow2=0 image3=0 image4=0"
    write("warp_concat", spec, image0=x, flow0=flow, image2=other, output=output)
