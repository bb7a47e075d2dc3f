"""The parts of the n-gram attack: traces -> tokens and profiles -> kernel -> scores."""
