"""What a perturbation leaves in a tile of pixels, and the small networks that read it."""
