# The stages of .ci/run. make starts them in this order, each once those that it waits for have passed.
stages = build test lint sanitized opencl windows emulated install packages oldest fuzz

# build and test are the longest chain, so the others give way to them. The fuzzer runs for a time by
# the clock, and does not.
build:     command = scripts/test build
test:      command = scripts/test
lint:      command = nice scripts/lint
sanitized: command = nice scripts/test-sanitized
opencl:    command = nice scripts/test-opencl build/dev
windows:   command = env AVK_GPU_BUILD=build/dev nice bash -c 'scripts/wheels windows && scripts/test-wheels --sample windows'
emulated:  command = nice scripts/test-emulated
install:   command = nice scripts/test-install
packages:  command = nice scripts/test-packages
oldest:    command = nice scripts/test-oldest -k "not (opcheck or inductor or names_the_cause or selfcheck or opencl)"
fuzz:      command = scripts/fuzz 20

.PHONY: all $(stages)
.DEFAULT_GOAL = all
all: $(stages)

# These run what build/dev holds, or find its objects in the compiler cache. fuzz needs neither, but
# would otherwise be queued ahead of test.
test opencl windows emulated install packages oldest fuzz: build

$(stages):
	.ci/stage $@ $(command)
