"""Ray Data preprocesses, Ray Train runs DDP workers, and Ray Tune runs trials. The only Ray imports."""
