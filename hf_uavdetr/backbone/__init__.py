"""Lu et al.'s hybrid CNN/ViT backbone, and its SimMIM pre-training model."""
