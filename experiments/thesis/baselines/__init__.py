"""The two generative models that the thesis compares with. Neither has a density."""
