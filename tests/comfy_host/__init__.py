"""A real ComfyUI server on this machine, for the tests and the benchmark of the node pack."""
