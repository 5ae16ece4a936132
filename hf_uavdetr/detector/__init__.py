"""The one detector core: backbone, neck, encoder, query selection, denoising, decoder and loss."""
