"""Records what a PyTorch script does, from inside its process. It judges nothing: trainspec does."""
