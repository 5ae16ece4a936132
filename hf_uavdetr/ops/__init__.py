"""Tensor operations: each a plain PyTorch definition, with its fast form beside it."""
