"""The model file's contract, and the engines that run it."""
