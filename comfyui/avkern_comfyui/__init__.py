"""The node pack's code. Importing it imports neither PyTorch, nor avkern, nor ComfyUI."""
