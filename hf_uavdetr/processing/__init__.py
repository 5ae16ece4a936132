"""From image files to model inputs, and from model outputs to boxes and pictures."""
