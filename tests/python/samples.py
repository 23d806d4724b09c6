"""The ops that stand for all in tests of the layers around the kernels."""

from ops.balancer.definition import LIMITS as LIMITS
from problems import first_problem

ADACOF = first_problem("adacof")
DENOISE = first_problem("denoise_step")
SEPCONV = first_problem("sepconv")
SNAKE = first_problem("alias_free_snake")
SOFTSPLAT = first_problem("softsplat")
BALANCER = first_problem("balancer_backward")
