"""The three methods that Ma, Zeng and Liu (2022) compare with, and a ridge. None groups arms."""
