"""The path method of Ma, Zeng and Liu (2022): screen, weight, solve the path, choose lambda."""
