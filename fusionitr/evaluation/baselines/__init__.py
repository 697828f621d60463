"""The three methods that Ma, Zeng and Liu (2022) compare with. None of them groups the arms."""
