"""What a perturbation leaves in a tile of pixels, and the small network that reads it."""
